# A two-socket machine. Each socket has an L40S, and two A100s joined by an NVLink bridge.
# `dpengine import local` prints a file like this for your own machine.
example: true                 # nothing runs on these hosts; remove this for real ones
hosts:
  - names: labbox
    cpus: 96
    memory: 512GiB
    gpus:
      count: 6
      model: [A100, A100, L40S, A100, A100, L40S]
      memory: [80GiB, 80GiB, 45GiB, 80GiB, 80GiB, 45GiB]
      numa: [0, 0, 0, 1, 1, 1]
      links:                  # as `nvidia-smi topo -m` shows them
        - X    NV12 NODE SYS  SYS  SYS
        - NV12 X    NODE SYS  SYS  SYS
        - NODE NODE X    SYS  SYS  SYS
        - SYS  SYS  SYS  X    NV12 NODE
        - SYS  SYS  SYS  NV12 X    NODE
        - SYS  SYS  SYS  NODE NODE X
