example: true                 # nothing runs on these hosts; remove this for real ones
levels: [zone, rack]
defaults:
  cpus: 64
  memory: 384GiB
  gpus: {count: 4, model: L40S, memory: 45GiB}
hosts:
  - {names: "serve-a1-[1-3]", at: {zone: a, rack: r1}}
  - {names: "serve-a2-[1-3]", at: {zone: a, rack: r2}}
  - {names: "serve-a3-[1-3]", at: {zone: a, rack: r3}}
  - {names: "serve-a4-[1-3]", at: {zone: a, rack: r4}}
  - {names: "serve-b1-[1-3]", at: {zone: b, rack: r1}}
  - {names: "serve-b2-[1-3]", at: {zone: b, rack: r2}}
  - {names: "serve-b3-[1-3]", at: {zone: b, rack: r3}}
  - {names: "serve-b4-[1-3]", at: {zone: b, rack: r4}}
