# Pipeline, data and tensor parallelism on 16,384 of 24,576 H100s.
name: megatron-3d
cluster: clusters/h100-24576.yaml
jobs:
  - name: trainer
    model: H100
    memory: 70GiB
    mesh:
      shape: [16, 128, 8]
      axes: [pp, dp, tp]      # Megatron's rank order: tp varies fastest, pp slowest
      within: {tp: nvlink}
      traffic: {pp: 1, dp: 10, tp: 100}
    tensors:                  # each rank needs its shards on top of `memory`
      - {name: embedding, shape: [128256, 16384], dtype: bfloat16, shard: [tp, null]}
      - {name: mlp_up, shape: [16384, 53248], dtype: bfloat16, shard: [null, tp]}
