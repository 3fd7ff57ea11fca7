"""What `run` adds to a local start, and every export of 131,072 ranks."""

import sys
import uuid
from pathlib import Path

from measure import measure, output, print_table, scratch

HOSTS = 16384
BOX = "hosts: [{names: localhost, gpus: {count: 8, model: H100, memory: 80GiB, nvlink: all}}]\n"
EXPORTS = [
    ["env"],
    ["env", "-o", "json"],
    ["torchrun"],
    ["tf-config", "--cluster-spec"],
    ["slurm"],
    ["mpi"],
    ["deepspeed"],
    ["kubernetes"],
]


def write(path: Path, text: str) -> Path:
    path.write_text(text)
    return path


def time_starts(program: str, folder: Path) -> None:
    env = {"DPENGINE_DB": str(folder / "run.db")}
    box = write(folder / "box.yaml", BOX)
    eight = write(folder / "eight.yaml", "name: eight\njobs: [{name: train, tasks: 8}]\n")
    cpu = write(folder / "cpu.yaml", "name: cpu\njobs: [{name: train, device: cpu}]\n")
    alone = measure(["true"], runs=51).wall_ms
    cases: list[tuple[str, int, list[str | Path]]] = [
        ("--gpus 2, unchecked", 1, ["--gpus", "2", "--cluster", box, "--no-check"]),
        ("8 tasks, unchecked", 8, [eight, "--cluster", box, "--no-check"]),
        ("a CPU task, unchecked", 1, [cpu, "--no-check"]),
        ("a CPU task, checked", 1, [cpu]),
    ]
    rows = []
    for name, tasks, words in cases:
        timing = measure([program, "run", *words, "--", "true"], runs=51, env=env)
        rows.append([name, timing.wall_ms, timing.wall_ms - tasks * alone, timing.cpu_ms])
    print_table(
        "`run -- true`, from start to release (target: adds under 10 ms, checks aside)",
        ["Run", "Wall ms", "Added ms", "CPU ms"],
        rows,
    )


def cluster_text(with_uuids: bool) -> str:
    gpus = "count: 8, model: H100, memory: 80GiB, nvlink: all"
    if not with_uuids:
        return f"hosts: [{{names: 'gpu[00001-{HOSTS}]', gpus: {{{gpus}}}}}]\n"
    lines = ["hosts:"]
    for host in range(HOSTS):
        uuids = ", ".join(f"GPU-{uuid.UUID(int=host * 8 + gpu)}" for gpu in range(8))
        lines.append(f"- {{names: gpu{host:05}, gpus: {{{gpus}, uuids: [{uuids}]}}}}")
    return "\n".join(lines) + "\n"


def time_exports(program: str, folder: Path) -> None:
    mesh = "mesh: {shape: [16, 1024, 8], axes: [pp, dp, tp]}"
    replicas = f"replicas: {HOSTS}, tasks: 8, within: host"
    all_worlds = [kind for kind in EXPORTS if kind[0] not in ("torchrun", "deepspeed")]
    cases = [
        ("one mesh", mesh, False, EXPORTS),
        ("one mesh, UUIDs", mesh, True, EXPORTS),
        ("16,384 replicas", replicas, False, [*all_worlds, ["tf-config"]]),
    ]
    rows = []
    for number, (name, job, with_uuids, exports) in enumerate(cases):
        env = {"DPENGINE_DB": str(folder / f"export{number}.db")}
        cluster = write(folder / "cluster.yaml", cluster_text(with_uuids))
        request = f"name: big\njobs: [{{name: train, command: [python, train.py], {job}}}]\n"
        output([program, "plan", write(folder / "big.yaml", request), "--cluster", cluster], env)
        for kind in exports:
            timing = measure([program, "export", "big", "--to", *kind], runs=3, env=env)
            rows.append([name, " ".join(kind), timing.wall_ms, timing.cpu_ms, timing.peak_mib])
    print_table(
        "Exports of 131,072 ranks (target: under 1 s and 64 MiB)",
        ["Placement", "--to", "Wall ms", "CPU ms", "Peak MiB"],
        rows,
    )


def main() -> None:
    program = sys.argv[1]
    with scratch(program) as folder:
        time_starts(program, folder)
        time_exports(program, folder)


if __name__ == "__main__":
    main()
