# Disaggregated serving. Each prefill replica sends its KV cache to the decode replica with the same
# number, so the two must be in one NVLink domain. On this cluster, that is a whole rack.
name: prefill-decode
cluster: clusters/gb200-nvl72.yaml
jobs:
  - name: decode
    replicas: 3
    memory: 170GiB
    within: nvlink
    mesh: {shape: [48], axes: [ep], all_to_all: [ep]}
  - name: prefill
    replicas: 3
    memory: 170GiB
    mesh: {shape: [4, 4], axes: [dp, tp], within: {tp: host}}
    near: {job: decode, within: nvlink}
