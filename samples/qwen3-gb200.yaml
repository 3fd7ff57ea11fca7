# Qwen3-235B-A22B on GB200 NVL72 racks. The experts' all-to-all is fast only inside one rack, so the
# plan leaves two trays of each rack free. See what filling the racks in turn would take:
#   echo 'gb[1-8]-[01-18]' | dpengine grade job.yaml --hostfile -
name: qwen3-gb200
cluster: clusters/gb200-superpod.yaml
jobs:
  - name: trainer
    workload:
      config: models/qwen3-235b-a22b.json
      trainer: megatron
      parallel: {pp: 2, dp: 256, ep: 32}
      sequence: 4096
      global_batch: 8192
