example: true                 # nothing runs on these hosts; remove this for real ones
levels: [rack]
defaults:
  cpus: 128
  memory: 1TiB
  gpus: {count: 8, model: A100, memory: 80GiB, nvlink: all}
hosts:
  - {names: "a100-[01-04]", at: {rack: r0}}
  - {names: "a100-[05-10]", at: {rack: r1}}
