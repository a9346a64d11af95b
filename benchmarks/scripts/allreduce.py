"""Under mpiexec: the microseconds that one Allreduce takes, for each number of float32 values given."""

import sys
from time import perf_counter

import numpy as np
from mpi4py import MPI

world = MPI.COMM_WORLD
for size in map(int, sys.argv[1:]):
    values, times = np.zeros(size, np.float32), []
    for _ in range(min(max(10**8 // size, 20), 2000)):
        start = perf_counter()
        world.Allreduce(MPI.IN_PLACE, values)
        times.append(perf_counter() - start)
    if not world.rank:
        print(1e6 * np.median(times))
