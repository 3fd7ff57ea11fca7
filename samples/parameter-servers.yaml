# TensorFlow workers on GPUs, with parameter servers on CPU hosts of their own.
# Once it is planned, `dpengine export parameter-servers --to tf-config` prints each task's TF_CONFIG.
name: parameter-servers
cluster: clusters/mixed.yaml
framework: tensorflow
jobs:
  - name: ps
    tasks: 2
    device: /cpu:0
    labels: {pool: memory}
    host_memory: 400GiB
    max_tasks_per_host: 1
    service: true             # stopped once the workers have finished
  - name: worker
    tasks: 12
    device: /device:GPU:*
    memory: 20GiB
    cpus: 8
rules:
  - match: /job:worker/task:0 # this task writes checkpoints to that host's disk
    device: /gpu:0
    hosts: a10g-01
