"""Two other ways to place a mesh: packing hosts in order, and Scotch on the same hosts."""

import math
import subprocess
import time
from collections import Counter
from pathlib import Path

from clusters import GPUS, Cluster, Device, Host, Mesh


def pack(cluster: Cluster, mesh: Mesh) -> list[Device]:
    """The fewest pods and in them the fullest racks, with the ranks in host order."""
    wanted = math.ceil(mesh.ranks / GPUS)
    pods: set[int] = set()
    found = 0
    for pod, count in Counter(host[0] for host in cluster.free).most_common():
        if found < wanted:
            pods.add(pod)
            found += count
    racks = [hosts for (pod, _), hosts in cluster.racks().items() if pod in pods]
    fullest: list[Host] = [host for hosts in sorted(racks, key=len, reverse=True) for host in hosts]
    return [(host, gpu) for host in sorted(fullest[:wanted]) for gpu in range(GPUS)][: mesh.ranks]


def scotch(
    cluster: Cluster, mesh: Mesh, devices: list[Device], folder: Path
) -> tuple[list[Device], float]:
    """Scotch's mapping onto the devices, and the milliseconds that its process took."""
    neighbours: list[list[str]] = [[] for _ in range(mesh.ranks)]
    for a, b, traffic, _ in mesh.edges():
        neighbours[a].append(f"{traffic} {b}")
        neighbours[b].append(f"{traffic} {a}")
    rows = "\n".join(f"{len(row)} {' '.join(row)}" for row in neighbours)
    graph, target, mapping = folder / "job.grf", folder / "cluster.tgt", folder / "job.map"
    graph.write_text(f"0\n{mesh.ranks} {sum(map(len, neighbours))}\n0 010\n{rows}\n")

    # A tleaf's distance is the sum of the link costs from the level where two leaves part.
    levels: list[tuple[int, int]] = []
    for width, link in zip((*cluster.widths, GPUS), (32, 16, 15, 1), strict=True):
        levels += [(width, link)] if width > 1 else []
    tree = f"tleaf {len(levels)} " + " ".join(f"{width} {link}" for width, link in levels)
    leaves = " ".join(str(cluster.number(host) * GPUS + gpu) for host, gpu in devices)
    target.write_text(f"sub {len(devices)} {leaves}\n{tree}\n")

    began = time.perf_counter()
    subprocess.run(["scotch_gmap", "-b0", graph, target, mapping], check=True)
    took = 1000 * (time.perf_counter() - began)
    numbers = [int(word) for word in mapping.read_text().split()[1:]]
    leaf_of = dict(zip(numbers[::2], numbers[1::2], strict=True))
    return [devices[leaf_of[rank]] for rank in range(mesh.ranks)], took
