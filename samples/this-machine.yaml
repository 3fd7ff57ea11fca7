# One task on this machine. It gets a free GPU, or the CPU if the machine has no GPUs.
#
#     dpengine plan job.yaml     # choose a device, test it and hold it
#     dpengine run job.yaml      # start the command on that device
name: this-machine
hold: 10m
jobs:
  - name: worker
    tensors:                  # the check writes these to the device, and reads them back
      - {name: weights, shape: [1024, 1024], dtype: float32}
    command: [printenv, CUDA_VISIBLE_DEVICES, RANK, WORLD_SIZE]
