# Disaggregated serving. Each prefill replica hands its KV cache to the decode replica of the same
# number, so the two must share an NVLink domain, which here is a whole rack.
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
