"""Alibaba's shared-GPU traces, under the protocol of FGD (Weng et al., USENIX ATC 2023)."""

import csv
import json
import random
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations
from pathlib import Path
from typing import Any, NamedTuple

from measure import output

WHOLE = 1000


class Node(NamedTuple):
    name: str
    gpus: int
    model: str
    cpu_milli: int
    memory_mib: int
    nvlink: str = "none"


class Pod(NamedTuple):
    gpus: int
    share: int
    cpu_milli: int
    memory_mib: int
    models: frozenset[str]

    @property
    def size(self) -> int:
        return self.gpus * self.share


def read_rows(path: Path) -> list[dict[str, str]]:
    with path.open(newline="") as file:
        return list(csv.DictReader(file))


def read_nodes(folder: Path) -> list[Node]:
    return [
        Node(
            row["sn"], int(row["gpu"]), row["model"], int(row["cpu_milli"]), int(row["memory_mib"])
        )
        for row in read_rows(folder / "openb_node_list_gpu_node.csv")
    ]


def read_pods(folder: Path, trace: str) -> list[Pod]:
    return [
        Pod(
            int(row["num_gpu"]),
            int(row["gpu_milli"]),
            int(row["cpu_milli"]),
            int(row["memory_mib"]),
            frozenset(filter(None, row.get("gpu_spec", "").split("|"))),
        )
        for row in read_rows(folder / f"openb_pod_list_{trace}.csv")
    ]


def derive_variants(default: list[Pod], gpuspec33: list[Pod]) -> dict[str, list[Pod]]:
    """Traces that lie between the five, made by drawing more or fewer pods of one sort."""
    draw = random.Random(0)
    on_cpu = [pod for pod in default if not pod.gpus]
    on_gpu = [pod for pod in default if pod.gpus]
    shared = [pod for pod in on_gpu if pod.share < WHOLE]
    whole = [pod for pod in on_gpu if pod.share == WHOLE]
    several = [pod for pod in whole if pod.gpus > 1]

    def size(pods: list[Pod]) -> int:
        return sum(pod.size for pod in pods)

    def enough(pods: list[Pod], total: float) -> list[Pod]:
        return draw.choices(pods, k=round(total * len(pods) / size(pods)))

    variants = {}
    for percent in (5, 10, 20):
        count = len(on_gpu) * percent // (100 - percent)
        variants[f"{percent}% of pods on CPUs"] = on_gpu + draw.choices(on_cpu, k=count)
    for percent in (40, 60, 80):
        part = size(on_gpu) * percent / 100
        pods = on_cpu + enough(shared, part) + enough(whole, size(on_gpu) - part)
        variants[f"{percent}% of GPUs shared"] = pods
    for percent in (10, 20, 25):
        variants[f"{percent}% name a model"] = [
            pod if draw.random() < percent / 33 else pod._replace(models=frozenset())
            for pod in gpuspec33
        ]
    for percent in (20, 30, 40):
        more = (size(on_gpu) * percent - size(several) * 100) / (100 - percent)
        variants[f"{percent}% of GPUs in sets"] = default + enough(several, more)
    return variants


def offer(pods: list[Pod], capacity: int, seed: int) -> list[Pod]:
    """Shuffles the pods, then drops some or draws more until they ask for 130% of the GPUs."""
    draw = random.Random(seed)
    offered = draw.sample(pods, len(pods))
    left = capacity * 13 // 10 - sum(pod.size for pod in offered)
    while left < 0:
        left += offered.pop().size
    while (pod := draw.choice(pods)).size <= left:
        offered.append(pod)
        left -= pod.size
    return offered


def first_pods(pods: list[Pod], capacity: int) -> list[Pod]:
    """Those that together ask for no more than the capacity."""
    for count, pod in enumerate(pods):
        if (capacity := capacity - pod.size) < 0:
            return pods[:count]
    return pods


def simulate_command(
    program: Path, folder: Path, nodes: Sequence[Node], pods: Sequence[Pod]
) -> list[str | Path]:
    cluster, trace = folder / "cluster.yaml", folder / "trace.csv"
    cluster.write_text(
        "hosts:\n"
        + "".join(
            f"  - {{names: {node.name}, cpus: {node.cpu_milli / 1000:g},"
            f" memory: {node.memory_mib}MiB, gpus: {{count: {node.gpus}, model: {node.model},"
            f" nvlink: {node.nvlink}}}}}\n"
            for node in nodes
        )
    )
    trace.write_text(
        "gpus,share,cpus,host_memory,model\n"
        + "".join(
            f"{pod.gpus},{pod.share / WHOLE},{pod.cpu_milli / 1000},{pod.memory_mib}MiB,"
            f"{'|'.join(sorted(pod.models))}\n"
            for pod in pods
        )
    )
    return [program, "simulate", trace, "--cluster", cluster, "--on-full", "drop", "-o", "json"]


@dataclass
class Free:
    model: str
    cpu_milli: int
    memory_mib: int
    shares: list[int]

    def fits(self, pod: Pod, gpus: Sequence[int]) -> bool:
        """Whether the pod fits on some of these GPUs."""
        return (
            pod.cpu_milli <= self.cpu_milli
            and pod.memory_mib <= self.memory_mib
            and (not pod.models or self.model in pod.models)
            and sum(self.shares[gpu] >= pod.share for gpu in gpus) >= pod.gpus
        )


def validate(nodes: Sequence[Node], pods: Sequence[Pod], jobs: list[Any]) -> list[int]:
    """Checks that every placed pod fitted and no dropped one did. Returns what each was given."""
    hosts = {
        node.name: Free(node.model, node.cpu_milli, node.memory_mib, [WHOLE] * node.gpus)
        for node in nodes
    }
    refused: set[Pod] = set()
    for pod, job in zip(pods, jobs, strict=True):
        if job["start"] is None:
            # Nothing ever leaves, so a pod that did not fit once never will.
            if pod not in refused and any(
                free.fits(pod, range(len(free.shares))) for free in hosts.values()
            ):
                raise RuntimeError(f"{pod} fitted but was dropped")
            refused.add(pod)
            continue
        (host,) = {rank["host"] for rank in job["assignments"]}
        gpus = list({rank["physical"] for rank in job["assignments"]} - {None})
        free = hosts[host]
        if len(gpus) != pod.gpus or not free.fits(pod, gpus):
            raise RuntimeError(f"{pod} does not fit as placed: {job}")
        free.cpu_milli -= pod.cpu_milli
        free.memory_mib -= pod.memory_mib
        for gpu in gpus:
            free.shares[gpu] -= pod.share
    return [0 if job["start"] is None else pod.size for pod, job in zip(pods, jobs, strict=True)]


def limit_by_remainders(pods: list[Pod], capacity: int) -> float:
    """The allocation if pods are taken in order, and only remainders that none can use are lost.

    A pod of over half a GPU has one to itself. Remainders smaller than some size can take only the
    pods smaller than that, so whatever they hold beyond those pods' total is lost.
    """
    sizes = Counter(pod.share for pod in pods if pod.gpus and pod.share < WHOLE)
    least = capacity
    for bound in {WHOLE - share for share in sizes if 2 * share > WHOLE}:
        lost = -sum(share * count for share, count in sizes.items() if share <= bound)
        left = capacity
        for pod in pods:
            if pod.share > bound:
                remainder = (WHOLE - pod.share) * pod.gpus if WHOLE - pod.share <= bound else 0
                if (left := left - pod.size - remainder) < 0:
                    break
                lost += remainder
        least = min(least, capacity - lost)
    return 100 * least / capacity


def limit_by_models(nodes: Sequence[Node], pods: list[Pod], capacity: int) -> float:
    """What any policy could allocate, given that some models are asked for beyond their number."""
    asked: Counter[frozenset[str]] = Counter()
    owned: Counter[str] = Counter()
    for pod in pods:
        asked[pod.models] += pod.size
    for node in nodes:
        owned[node.model] += node.gpus * WHOLE
    excess = max(
        sum(size for models, size in asked.items() if models and models <= set(some))
        - sum(owned[model] for model in some)
        for count in range(len(owned))
        for some in combinations(owned, count)
    )
    return 100 * (asked.total() - excess) / capacity


class Result(NamedTuple):
    """Percentages of the cluster's GPUs."""

    at_100: float
    limit_at_100: float
    at_130: float
    limit_at_130: float


def run(program: Path, folder: Path, nodes: Sequence[Node], pods: list[Pod], seed: int) -> Result:
    capacity = sum(node.gpus for node in nodes) * WHOLE
    offered = offer(pods, capacity, seed)
    report = json.loads(output(simulate_command(program, folder, nodes, offered)))
    given = validate(nodes, offered, report["jobs"])
    if abs(report["gpu_allocation"] - sum(given) / capacity) > 1e-6:
        raise RuntimeError(
            f"gpu_allocation is {report['gpu_allocation']}, not {sum(given) / capacity}"
        )
    early = first_pods(offered, capacity)
    return Result(
        100 * sum(given[: len(early)]) / capacity,
        min(limit_by_models(nodes, early, capacity), limit_by_remainders(early, capacity)),
        100 * sum(given) / capacity,
        limit_by_remainders(offered, capacity),
    )
