# The same 256 ranks form one mesh in the attention layers and another in the expert layers.
name: mixture-of-experts
cluster: clusters/h200.yaml
jobs:
  - name: trainer
    memory: 120GiB
    mesh:
      - shape: [2, 32, 4]
        axes: [pp, dp, tp]
        within: {tp: nvlink}
        traffic: {pp: 1, dp: 10, tp: 100}
      - shape: [2, 4, 32]
        axes: [stage, edp, ep]
        all_to_all: [ep]      # every expert exchanges data with every other
        within: {ep: rack}
        traffic: {stage: 1, edp: 5, ep: 60}
