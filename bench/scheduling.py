"""Time of a whole recorded `dpengine plan` beside Slurm's `salloc`, and its growth with size.

    scheduling.py PROGRAM [--slurm-peer COMMAND]

`COMMAND HOSTS PROGRAM...` must run the program beside a fresh Slurm controller that has HOSTS idle
8-GPU nodes, 32 to a leaf switch and 16 leaves to a pod.
"""

import argparse
import itertools
import statistics
import subprocess
import sys
import time
from pathlib import Path

from clusters import GPUS, Mesh, regular
from measure import Timing, measure, output, print_table, scratch

SALLOC_RUNS = 5


def time_salloc(nodes: int) -> None:
    """Runs beside the controller. A first small allocation warms it up."""
    for count in (1, nodes):
        began = time.perf_counter()
        command = ["salloc", "--no-shell", "-I", "-N", str(count), f"--gres=gpu:{GPUS}"]
        subprocess.run(command, check=True, capture_output=True)
        took = time.perf_counter() - began
    print(1000 * took)


def salloc_ms(peer: str, hosts: int, nodes: int) -> float:
    command = [peer, str(hosts), sys.executable, __file__, "--time-salloc", str(nodes)]
    return statistics.median(float(output(command)) for _ in range(SALLOC_RUNS))


def recorded_plan(program: str, hosts: int, mesh: Mesh, folder: Path) -> Timing:
    """On a store that holds one host already, as the controller does."""
    store = folder / "store.db"
    (folder / "cluster.yaml").write_text(regular(hosts).yaml())
    (folder / "job.yaml").write_text(mesh.yaml() + "cluster: cluster.yaml\n")
    (folder / "first.yaml").write_text(
        "name: first\ncluster: cluster.yaml\njobs: [{name: j, tasks: 8}]\n"
    )
    for path in folder.glob("*.db*"):
        path.unlink()
    output([program, "plan", folder / "first.yaml", "--db", store])
    numbers = itertools.count(2)

    def release() -> None:
        if (number := next(numbers)) > 2:
            output([program, "release", str(number - 1), "--db", store])

    return measure([program, "plan", folder / "job.yaml", "--db", store], before=release)


def beside_slurm(program: str, peer: str | None, folder: Path) -> None:
    rows: list[list[object]] = []
    for hosts in (128, 2048, 16384):
        half = hosts // 2
        ring = Mesh((("dp", half * GPUS, 1),))
        mesh = Mesh((("pp", 4, 1), ("dp", half // 4, 10), ("tp", GPUS, 100)), True)
        jobs = [
            ("8 GPUs", 1, Mesh((("dp", GPUS, 1),))),
            ("half, one ring", half, ring),
            ("half, 3-D mesh", half, mesh),
        ]
        theirs = {nodes: salloc_ms(peer, hosts, nodes) for nodes in (1, half)} if peer else {}
        for name, nodes, job in jobs:
            ours = recorded_plan(program, hosts, job, folder).wall_ms
            compared: list[object] = [theirs[nodes], ours / theirs[nodes]] if peer else ["", ""]
            rows.append([hosts, name, ours, *compared])
    print_table("A recorded plan", ["hosts", "job", "ms", "salloc ms", "ratio"], rows)
    if not peer:
        print("\nSlurm was left out; SLURM_PEER=COMMAND adds it.")


def growth(program: str, folder: Path) -> None:
    rows: list[list[object]] = []
    for free in (1.0, 0.7):
        last = None
        for dp in (82, 820, 8192):
            mesh = Mesh((("pp", 16, 1), ("dp", dp, 10), ("tp", GPUS, 100)), True)
            cluster = regular(32 * dp, free, dp)
            (folder / "cluster.yaml").write_text(cluster.yaml())
            (folder / "job.yaml").write_text(mesh.yaml() + "cluster: cluster.yaml\n")
            now = measure(
                [program, "plan", folder / "job.yaml", "--dry-run", "--db", folder / "none.db"],
                runs=3,
            )
            ratios = (
                [now.wall_ms / last.wall_ms, now.peak_mib / last.peak_mib] if last else ["", ""]
            )
            rows.append([cluster.name, mesh.ranks, now.wall_ms, now.peak_mib, *ratios])
            last = now
    print_table(
        "Ten times the ranks and hosts", ["hosts", "ranks", "ms", "MiB", "time x", "memory x"], rows
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", nargs="?")
    parser.add_argument("--slurm-peer")
    parser.add_argument("--time-salloc", type=int, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.time_salloc:
        time_salloc(options.time_salloc)
        return
    with scratch(options.program) as folder:
        beside_slurm(options.program, options.slurm_peer, folder)
        growth(options.program, folder)


if __name__ == "__main__":
    main()
