# GPU hosts without NVLink, and CPU hosts with a lot of memory.
example: true                 # nothing runs on these hosts; remove this for real ones
hosts:
  - names: a10g-[01-06]
    cpus: 48
    memory: 192GiB
    gpus: {count: 4, model: A10G, memory: 24GiB}
  - names: bigmem-[01-03]
    cpus: 128
    memory: 1TiB
    labels: {pool: memory}
    gpus: {count: 0}
