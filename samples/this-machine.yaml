# One task on this machine: on a free GPU if it has any, else on its CPU.
#
#     dpengine plan this-machine.yaml     # place, check and hold
#     dpengine run this-machine.yaml      # start the command there
name: this-machine
hold: 10m
jobs:
  - name: worker
    tensors:                  # the check fills these on the device, and reads them back
      - {name: weights, shape: [1024, 1024], dtype: float32}
    command: [printenv, CUDA_VISIBLE_DEVICES, RANK, WORLD_SIZE]
