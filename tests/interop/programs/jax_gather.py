"""Starts JAX's distributed runtime, and gathers each process's number."""

import json
import os
import socket

import jax
from jax.experimental import multihost_utils

jax.distributed.initialize(
    num_processes=int(os.environ["WORLD_SIZE"]),
    process_id=int(os.environ["RANK"]),
    cluster_detection_method="deactivate",
)
rank = jax.process_index()
gathered = multihost_utils.process_allgather(rank).tolist()
print(json.dumps({"rank": rank, "host": socket.gethostname(), "all": gathered}), flush=True)
