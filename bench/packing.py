"""How well and how fast `dpengine simulate` packs. Usage: packing.py PROGRAM [DATA]"""

import csv
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path
from statistics import mean, stdev

import packing_queue as queued
import packing_shares as shares
from measure import measure, print_table, scratch

SEEDS = range(100, 110)
TRACES = ("default", "cpu250", "gpushare100", "gpuspec33", "multigpu50")


def means(results: Iterable[Sequence[float]]) -> list[str]:
    return [f"{mean(column):.2f}" for column in zip(*results, strict=True)]


def read_published(path: Path) -> dict[tuple[str, str], dict[str, str]]:
    if not path.exists():
        print(f"{path} is missing, so FGD's figures are left out.")
        return {}
    with path.open(newline="") as file:
        return {(row["trace"], row["policy"]): row for row in csv.DictReader(file, delimiter="\t")}


def bench_shares(program: Path, folder: Path, data: Path) -> None:
    nodes = shares.read_nodes(data)
    traces = {name: shares.read_pods(data, name) for name in TRACES}
    published = read_published(data / "published.tsv")
    rows = []
    for name, pods in traces.items():
        results = [shares.run(program, folder, nodes, pods, seed) for seed in SEEDS]
        at_100, limit_100, at_130, limit_130 = means(results)
        fgd, best_fit = (published.get((name, policy), {}) for policy in ("FGD", "BestFit"))
        rows.append(
            [
                name,
                best_fit.get("allocated_percent_at_130", "-"),
                fgd.get("allocated_percent_at_130", "-"),
                f"{at_130} ± {stdev(result.at_130 for result in results):.2f}",
                limit_130,
                fgd.get("allocated_percent_at_100", "-"),
                at_100,
                limit_100,
            ]
        )
    print_table(
        f"Percent of GPUs allocated, with 130% and 100% offered ({len(SEEDS)} seeds; ± sd)",
        ["Trace", "130%: best fit", "FGD", "dpengine", "limit", "100%: FGD", "dpengine", "limit"],
        rows,
    )

    variants = shares.derive_variants(traces["default"], traces["gpuspec33"])
    linked = [node._replace(nvlink="all") if node.gpus == 8 else node for node in nodes]
    cases = [(name, nodes, pods) for name, pods in variants.items()]
    cases += [(f"{name}, with NVLink", linked, pods) for name, pods in traces.items()]
    print_table(
        "The same on derived traces (mean of 2 seeds)",
        ["Trace", "100%: dpengine", "limit", "130%: dpengine", "limit"],
        [
            [name, *means(shares.run(program, folder, hosts, pods, seed) for seed in SEEDS[:2])]
            for name, hosts, pods in cases
        ],
    )

    speeds = []
    for name, pods in traces.items():
        offered = shares.offer(pods, sum(node.gpus for node in nodes) * shares.WHOLE, SEEDS[0])
        timing = measure(shares.simulate_command(program, folder, nodes, offered), runs=5)
        speeds.append(
            [
                name,
                len(offered),
                timing.wall_ms,
                timing.cpu_ms,
                timing.peak_mib,
                round(len(offered) / timing.wall_ms * 1000),
            ]
        )
    print_table(
        f"The whole process on {len(nodes):,} hosts, writing JSON",
        ["Trace", "Jobs", "Wall ms", "CPU ms", "Peak MiB", "Jobs a second"],
        speeds,
    )


def bench_queue(program: Path, folder: Path, data: Path) -> None:
    rows = []
    for path in sorted(data.glob("cluster*.csv")):
        whole = queued.read_jobs(path)
        traces = [queued.thin(whole, seed) for seed in SEEDS]
        runs = [(*queued.run(program, folder, jobs), queued.limit(jobs)) for jobs in traces]
        for index, figure in enumerate(("mean wait, hours", "mean cost")):
            figures = [[result[index] for result in results] for results in runs]
            gaps = [ours - best_fit for ours, best_fit, _ in figures]
            gap = f"{mean(gaps):+.3f} ± {stdev(gaps) / len(gaps) ** 0.5:.3f}"
            rows.append([path.stem, figure, *means(figures), gap])
    print_table(
        f"Multi-GPU jobs at {queued.BUSY:.0%} load "
        f"(mean of {len(SEEDS)} seeds; ± its standard error)",
        ["Trace", "Figure", "dpengine", "Best fit", "Limit", "dpengine less best fit"],
        rows,
    )


def main() -> None:
    program = Path(sys.argv[1]).resolve()
    data = Path(sys.argv[2]) if len(sys.argv) > 2 else None
    with scratch(program) as folder:
        for name, what, bench in (
            ("openb", "Alibaba's traces", bench_shares),
            ("itp", "Microsoft's multi-GPU traces", bench_queue),
        ):
            if data and (data / name).is_dir():
                bench(program, folder, data / name)
            else:
                print(f"Skipped {what}: they go in $(DATA)/{name}; see docs/packing.md.")


if __name__ == "__main__":
    main()
