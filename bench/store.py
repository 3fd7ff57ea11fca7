"""Times commands on a new store and on one with a long history, and measures the store's size.

Usage: store.py PROGRAM STORE_FILL STANDIN_FOLDER
"""

import sqlite3
import sys
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from uuid import UUID

from measure import Command, measure, output, print_table, scratch

SAMPLES = Path(__file__).resolve().parent.parent / "samples"
CLUSTER = SAMPLES / "clusters" / "h100-24576.yaml"
LARGE = SAMPLES / "megatron-3d.yaml"
LARGE_RANKS = 16_384
WAITING = 1000


def query(store: Path, sql: str) -> str:
    with closing(sqlite3.connect(store)) as connection:
        return str(connection.execute(sql).fetchone()[0])


def verdict(met: bool) -> str:
    return "met" if met else "MISSED"


def box_with_store(store: Path, standin: str) -> dict[str, str]:
    """The variables of a machine with two stand-in GPUs, which shares nothing with any other."""
    folder = store.with_suffix("")
    folder.mkdir()
    (folder / "machine").write_text("gpus 2 81559 switch NVIDIA H100 80GB HBM3\n")
    return {
        "DPENGINE_DB": str(store),
        "DPENGINE_CLAIMS_DIR": str(folder),
        "XDG_STATE_HOME": str(folder),
        "LD_LIBRARY_PATH": str(Path(standin).resolve()),
        "STANDIN_MACHINE": str(folder / "machine"),
    }


@contextmanager
def waiting_sweep(program: str, folder: Path, box: dict[str, str]) -> Iterator[None]:
    """One line runs and the others wait for it, which leaves a GPU free."""
    lines = folder / "lines.txt"
    lines.write_text("sleep 600\n" * (WAITING + 1))
    sweep: Command = ["--each", lines, "--max=1", "--name=sweep", "--detach", "--no-check"]
    output([program, "run", "--gpus=1", *sweep], box)
    try:
        yield
    finally:
        output([program, "cancel", "sweep"], box)


def long_history(program: str, fill: str, standin: str, folder: Path) -> None:
    old, small = folder / "old.db", folder / "small.yaml"
    small.write_text(f"name: small\ncluster: '{CLUSTER}'\njobs: [{{name: j, tasks: 8}}]\n")
    output([fill, old, CLUSTER])
    runs = int(query(old, "SELECT count(*) FROM runs"))
    ranks = int(query(old, "SELECT sum(ranks) FROM placements"))
    boxes = [box_with_store(store, standin) for store in (folder / "new.db", old)]

    gpu, then = ["--gpu", "h100-1500:3"], ["--at", "2026-07-01T03:00Z"]
    commands: list[tuple[str, Command, bool]] = [
        ("plan, 8 GPUs", ["plan", small, "--fresh"], True),
        ("run, 1 GPU", ["run", "--gpus=1", "--no-check", "--", "true"], True),
        ("status", ["status"], True),
        ("show, by name", ["show", "run"], True),
        ("who held this GPU then", ["history", *gpu, *then], True),
        ("history", ["history"], True),
        ("history --runs", ["history", "--runs"], True),
        ("history --failed", ["history", "--failed"], True),
        ("history --failed, of one day", ["history", "--failed", "--at", "2026-07-01"], False),
        ("history --failed, with none to find", ["history", "--failed", "--user=none"], False),
        ("history --runs, all of them", ["history", "--runs", "-o", "csv"], False),
        ("history of one GPU, all of it", ["history", *gpu, "-o", "csv"], False),
        ("history --usage", ["history", "--usage"], False),
        ("history --common, of 16,384 ranks", ["history", "--common", "1"], False),
        ("history --trace", ["history", "--trace"], False),
    ]
    rows = []
    with waiting_sweep(program, folder, boxes[1]):
        for title, words, has_target in commands:
            before, after = (
                measure([program, *words], runs=21 if has_target else 3, env=box) for box in boxes
            )
            met = verdict(after.wall_ms <= max(2 * before.wall_ms, 10)) if has_target else ""
            times = [before.wall_ms, before.cpu_ms, after.wall_ms, after.cpu_ms]
            rows.append([title, *times, after.peak_mib, met])
    print_table(
        f"With {runs:,} past runs, {ranks:,} assignments ({old.stat().st_size / 2**20:.0f} MiB)"
        f" and {WAITING:,} waiting; target: twice a new store's time, or 10 ms",
        ["Command", "New store, ms", "CPU ms", "Old store, ms", "CPU ms", "Peak MiB", "Target"],
        rows,
    )


def replanning(program: str, folder: Path) -> None:
    store = folder / "repair.db"
    plan: Command = [program, "plan", LARGE, "--db", store]

    def lose_host() -> None:
        output([program, "resume", "h100-[0001-3072]", "--db", store])
        output([*plan, "--fresh"])
        host = query(
            store,
            "SELECT host FROM assignments"
            " WHERE placement_id = (SELECT max(id) FROM placements) AND rank = 317",
        )
        output([program, "drain", host, "--reason", "lost", "--db", store])

    output(plan)
    first = measure(plan, before=lambda: output([program, "release", "megatron-3d", "--db", store]))
    timings = {"nothing lost": measure(plan), "one host lost": measure(plan, before=lose_host)}
    print_table(
        f"Planning {LARGE_RANKS:,} ranks again; target: twice the first plan's time",
        ["Plan", "ms", "CPU ms", "Target"],
        [["first", first.wall_ms, first.cpu_ms, ""]]
        + [
            [title, timing.wall_ms, timing.cpu_ms, verdict(timing.wall_ms <= 2 * first.wall_ms)]
            for title, timing in timings.items()
        ],
    )


def write_cluster_with_uuids(path: Path) -> None:
    lines = ["levels: [pod, rack]", "hosts:"]
    for host in range(3072):
        uuids = ", ".join(f"GPU-{UUID(int=8 * host + gpu)}" for gpu in range(8))
        lines.append(
            f"- {{names: h{host}, at: {{pod: p{host // 512}, rack: r{host // 32}}},"
            f" gpus: {{count: 8, model: H100, memory: 80GiB, nvlink: all, uuids: [{uuids}]}}}}"
        )
    path.write_text("\n".join(lines))


def size(program: str, folder: Path) -> None:
    with_uuids = folder / "uuids.yaml"
    write_cluster_with_uuids(with_uuids)
    rows = []
    for title, cluster in (("hosts by rack", CLUSTER), ("a UUID for every GPU", with_uuids)):
        store = folder / f"{cluster.stem}.db"
        sizes = []
        for _ in range(12):
            output([program, "plan", LARGE, "--cluster", cluster, "--db", store])
            sizes.append(store.stat().st_size / LARGE_RANKS)
        # The second needs room for its hold before the first gives up its own.
        further = (sizes[-1] - sizes[1]) / (len(sizes) - 2)
        rows.append([title, sizes[0], further, verdict(further < 20)])
    print_table(
        f"Bytes a rank, with placements of {LARGE_RANKS:,} ranks; target: under 20",
        ["Cluster", "The first, with schema and cluster", "Each further one", "Target"],
        rows,
    )


def main() -> None:
    program, fill, standin = sys.argv[1:]
    with scratch(program) as folder:
        long_history(program, fill, standin, folder)
        replanning(program, folder)
        size(program, folder)


if __name__ == "__main__":
    main()
