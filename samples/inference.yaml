# Six model servers, no two in one rack, so that losing a rack loses one of them.
name: inference
cluster: clusters/serving.yaml
soft_placement: [spread]      # with too few racks, share one and say so
jobs:
  - name: server
    replicas: 6
    devices_per_task: 2       # one process drives both GPUs
    model: [L40S, L40]
    memory: 40GiB
    cpus: 16
    spread: rack
