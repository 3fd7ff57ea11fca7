# Llama 3.1 8B under torchtitan's hybrid sharding: 6 copies of the model, each sharded over 32 GPUs.
# The plan takes three full racks of one pod. See what the cluster's first hosts would take:
#   echo 'h200-[01-58]' | dpengine grade job.yaml --hostfile -
name: torchtitan-hsdp
cluster: clusters/h200.yaml
jobs:
  - name: trainer
    workload:
      config: models/llama-3.1-8b.json
      trainer: torchtitan
      parallel: {dp_replicate: 6, dp: 32}
      sequence: 8192
      global_batch: 384
      micro_batch: 2
