"""Microsoft's multi-GPU traces, first come first served, against best fit."""

import heapq
import json
import random
from collections.abc import Callable, Sequence
from pathlib import Path
from statistics import mean
from typing import NamedTuple

from measure import output
from packing_shares import read_rows

HOST_GPUS, RACK_HOSTS, BUSY = 8, 8, 0.9

Rank = tuple[int, int]  # a host, and a GPU of it


class Job(NamedTuple):
    submit: int
    duration: int
    tasks: int
    gpus: int


class Result(NamedTuple):
    mean_wait_hours: float
    mean_cost: float


def read_jobs(path: Path) -> list[Job]:
    """A job that is larger than a host becomes the fewest equal tasks that each fit one."""
    jobs = []
    for row in read_rows(path):
        gpus = int(row["num_gpu"])
        each = max(size for size in range(1, HOST_GPUS + 1) if gpus % size == 0)
        jobs.append(Job(int(row["submission_time"]), int(row["duration"]), gpus // each, each))
    return sorted(jobs, key=lambda job: job.submit)


def thin(jobs: Sequence[Job], seed: int) -> list[Job]:
    """Each seed leaves out another twentieth of the jobs."""
    draw = random.Random(seed)
    return [job for job in jobs if draw.random() >= 0.05]


def hosts_for(jobs: Sequence[Job]) -> int:
    work = sum(job.duration * job.tasks * job.gpus for job in jobs)
    return round(work / (jobs[-1].submit - jobs[0].submit) / BUSY / HOST_GPUS)


def ring_cost(ranks: Sequence[Rank]) -> int:
    def distance(a: int, b: int) -> int:
        return 1 if a == b else 16 if a // RACK_HOSTS == b // RACK_HOSTS else 32

    hops = len(ranks) if len(ranks) > 2 else len(ranks) - 1
    return sum(distance(ranks[i][0], ranks[(i + 1) % len(ranks)][0]) for i in range(hops))


def best_fit(job: Job, free: Sequence[set[int]]) -> list[Rank]:
    """Each task takes the host that has the fewest GPUs free and still enough."""
    left = {host: sorted(gpus) for host, gpus in enumerate(free) if len(gpus) >= job.gpus}
    ranks: list[Rank] = []
    for _ in range(job.tasks):
        _, host = min((len(gpus), host) for host, gpus in left.items() if len(gpus) >= job.gpus)
        ranks += [(host, left[host].pop(0)) for _ in range(job.gpus)]
    return ranks


def replay(
    jobs: Sequence[Job], hosts: int, place: Callable[[int, int, Sequence[set[int]]], list[Rank]]
) -> Result:
    """Starts each job as soon as it fits, where `place` says, and checks that the GPUs are free."""
    free = [set(range(HOST_GPUS)) for _ in range(hosts)]
    running: list[tuple[int, list[Rank]]] = []
    now = 0
    waits, costs = [], []
    for index, job in enumerate(jobs):
        now = max(now, job.submit)
        while (running and running[0][0] <= now) or sum(
            len(gpus) // job.gpus for gpus in free
        ) < job.tasks:
            end, ranks = heapq.heappop(running)
            now = max(now, end)
            for host, gpu in ranks:
                free[host].add(gpu)
        ranks = place(index, now, free)
        task_hosts = {(rank // job.gpus, host) for rank, (host, _) in enumerate(ranks)}
        if len(ranks) != job.tasks * job.gpus or len(task_hosts) != job.tasks:
            raise RuntimeError(f"{job} was given {ranks}")
        for host, gpu in ranks:
            free[host].remove(gpu)
        heapq.heappush(running, (now + job.duration, ranks))
        waits.append(now - job.submit)
        costs.append(ring_cost(ranks))

    return Result(mean(waits) / 3600, float(mean(costs)))


def limit(jobs: Sequence[Job]) -> Result:
    """The waits if any free GPUs would do, and the costs if each job had the cluster to itself."""
    hosts = hosts_for(jobs)
    running: list[tuple[int, int]] = []
    now, free, waits = 0, hosts * HOST_GPUS, []
    for job in jobs:
        now = max(now, job.submit)
        while free < job.tasks * job.gpus:
            end, gpus = heapq.heappop(running)
            now, free = max(now, end), free + gpus
        free -= job.tasks * job.gpus
        heapq.heappush(running, (now + job.duration, job.tasks * job.gpus))
        waits.append(now - job.submit)
    costs = (
        ring_cost([divmod(rank, HOST_GPUS) for rank in range(job.tasks * job.gpus)]) for job in jobs
    )
    return Result(mean(waits) / 3600, float(mean(costs)))


def run(program: Path, folder: Path, jobs: Sequence[Job]) -> tuple[Result, Result]:
    """dpengine's result, and best fit's."""
    hosts = hosts_for(jobs)
    cluster, trace = folder / "cluster.yaml", folder / "trace.csv"
    cluster.write_text(
        f"levels: [rack]\ndefaults: {{gpus: {{count: {HOST_GPUS}, nvlink: all}}}}\nhosts:\n"
        + "".join(
            f"  - {{names: h{host}, at: {{rack: r{host // RACK_HOSTS}}}}}\n"
            for host in range(hosts)
        )
    )
    trace.write_text(
        "submit,duration,tasks,gpus\n" + "".join(",".join(map(str, job)) + "\n" for job in jobs)
    )
    reported = json.loads(output([program, "simulate", trace, "--cluster", cluster, "-o", "json"]))[
        "jobs"
    ]

    def as_reported(index: int, now: int, _: Sequence[set[int]]) -> list[Rank]:
        job = reported[index]
        ranks = [(int(rank["host"][1:]), rank["physical"]) for rank in job["assignments"]]
        if job["start"] != now or job["cost"] != ring_cost(ranks):
            raise RuntimeError(f"{job} should start at {now} and cost {ring_cost(ranks)}")
        return ranks

    return replay(jobs, hosts, as_reported), replay(
        jobs, hosts, lambda index, _, free: best_fit(jobs[index], free)
    )
