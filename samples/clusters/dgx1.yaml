# A DGX-1 with V100s. Its NVLinks form a hybrid cube mesh, in which not every pair is linked.
example: true                 # nothing runs on these hosts; remove this for real ones
hosts:
  - names: cubemesh
    cpus: 80
    memory: 512GiB
    gpus:
      count: 8
      model: Tesla V100-SXM2-32GB
      memory: 32GiB
      links:
        - X   NV1 NV1 NV2 NV2 SYS SYS SYS
        - NV1 X   NV2 NV1 SYS NV2 SYS SYS
        - NV1 NV2 X   NV2 SYS SYS NV1 SYS
        - NV2 NV1 NV2 X   SYS SYS SYS NV1
        - NV2 SYS SYS SYS X   NV1 NV1 NV2
        - SYS NV2 SYS SYS NV1 X   NV2 NV1
        - SYS SYS NV1 SYS NV1 NV2 X   NV2
        - SYS SYS SYS NV1 NV2 NV1 NV2 X
