"""Builds a 2x2x2 DeviceMesh, and all-reduces a bit for each rank along each axis."""

import json
import socket

import torch
import torch.distributed as dist
from torch.distributed.device_mesh import init_device_mesh

dist.init_process_group("gloo")
mesh = init_device_mesh("cpu", (2, 2, 2), mesh_dim_names=("pp", "dp", "tp"))
record = {"rank": dist.get_rank(), "host": socket.gethostname()}
for axis in mesh.mesh_dim_names:
    bits = torch.tensor([1 << dist.get_rank()])
    dist.all_reduce(bits, group=mesh.get_group(axis))
    record[axis] = [rank for rank in range(dist.get_world_size()) if bits.item() >> rank & 1]
print(json.dumps(record) + "\n", end="", flush=True)
dist.barrier()
dist.destroy_process_group()
