# Six model servers, each in a different rack, so that a rack failure takes down only one of them.
name: inference
cluster: clusters/serving.yaml
soft_placement: [spread]      # if there are too few racks, let servers share one, and report it
jobs:
  - name: server
    replicas: 6
    devices_per_task: 2       # one process drives both GPUs
    model: [L40S, L40]
    memory: 40GiB
    cpus: 16
    spread: rack
