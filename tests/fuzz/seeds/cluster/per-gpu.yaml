hosts:
  - names: localhost
    visible: [GPU-b, 0]
    gpus:
      count: 4
      uuids: [GPU-a, GPU-b, MIG-c, MIG-d]
      mig_parent: [null, null, 0, 0]
      numa: [0, 1, -1, ~]
      cpu_affinity: "0-3, 8"
      nic: mlx5_0
      nvlink: [[0, 1]]
