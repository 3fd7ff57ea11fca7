# A request to start from. It asks for one GPU, or for the CPU where there is no GPU.
#
#     dpengine plan job.yaml --dry-run    # see what it would get
#     dpengine run job.yaml               # choose devices, test them, and start the command
#
# `dpengine init --list` names requests for other kinds of job.
name: my-job
# cluster: cluster.yaml       # without this: the Slurm allocation, the lab's pool, or this machine
# restarts: 3                 # after a failure, replace what is at fault and start again
jobs:
  - name: trainer
    tasks: 1                  # processes; each gets RANK, WORLD_SIZE, MASTER_ADDR and its GPU
    # memory: 20GiB           # that each GPU must have free
    # model: [A100, H100]     # use only these GPUs
    # within: nvlink          # keep all the tasks on GPUs that NVLink joins
    command: echo "rank $RANK of $WORLD_SIZE has GPU ${CUDA_VISIBLE_DEVICES:-none}"
