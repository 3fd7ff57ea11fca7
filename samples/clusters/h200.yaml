# Two pods, whose racks have different numbers of hosts.
example: true                 # nothing runs on these hosts; remove this for real ones
levels: [pod, rack]
oversubscription: {pod: 4, rack: 3}
defaults:
  cpus: 192
  memory: 2TiB
  nics: {count: 8, speed: 400Gb/s}
  gpus: {count: 8, model: H200, memory: 140GiB, nvlink: all}
hosts:
  - {names: "h200-[01-08]", at: {pod: p0, rack: r0}}
  - {names: "h200-[09-14]", at: {pod: p0, rack: r1}}
  - {names: "h200-[15-22]", at: {pod: p0, rack: r2}}
  - {names: "h200-[23-29]", at: {pod: p0, rack: r3}}
  - {names: "h200-[30-37]", at: {pod: p1, rack: r0}}
  - {names: "h200-[38-42]", at: {pod: p1, rack: r1}}
  - {names: "h200-[43-50]", at: {pod: p1, rack: r2}}
  - {names: "h200-[51-58]", at: {pod: p1, rack: r3}}
