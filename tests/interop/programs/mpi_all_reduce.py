"""Stands in for all_reduce_perf, which needs GPUs: it times an all-reduce of the system's Open MPI
between two ranks, and prints the two lines of nccl-tests that are read."""

import ctypes
import time

mpi = ctypes.CDLL("libmpi.so.40", ctypes.RTLD_GLOBAL)
world, floats, add = (
    ctypes.byref(ctypes.c_char.in_dll(mpi, f"ompi_mpi_{name}"))
    for name in ("comm_world", "float", "op_sum")
)
values, sums, rank = (ctypes.c_float * 2**18)(), (ctypes.c_float * 2**18)(), ctypes.c_int()

mpi.MPI_Init(None, None)
mpi.MPI_Comm_rank(world, ctypes.byref(rank))
seconds = []
for _ in range(3):  # a connection's first is often slow
    mpi.MPI_Barrier(world)
    began = time.perf_counter()
    mpi.MPI_Allreduce(values, sums, len(values), floats, add, world)
    mpi.MPI_Barrier(world)
    seconds.append(time.perf_counter() - began)
if rank.value == 0:
    print("#  Rank  0 Group  0 Pid 1")
    print(f"# Avg bus bandwidth    : {ctypes.sizeof(values) / min(seconds) / 1e9}")
mpi.MPI_Finalize()
