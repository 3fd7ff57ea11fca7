"""Times every command and output form on a small, a usual and a ten times larger input."""

import argparse
import json
import shutil
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import imports
from measure import Timing, measure, output, print_table, scratch

SCALES = {"small": 1, "usual": 100, "large": 1000}
RUNS = 3
WORST_GROWTH = 12  # of CPU time or memory, for ten times the input
RACK, POD = 32, 512
H100S = "{count: 8, model: H100, memory: 80GiB, nvlink: all}"
MODELS = ("A100", "H100", "H200", "L40S", "B200")
EXPORTS = ("env", "torchrun", "slurm", "mpi", "deepspeed", "kubernetes")


@dataclass(frozen=True)
class Case:
    """In `command`, a word with a dot or a star names files that `Inputs` wrote."""

    title: str
    command: str
    store: str = "empty.db"  # each run starts from a copy of it
    status: int = 0


def host_name(host: int) -> str:
    return f"n{host:05}"


def place_of(host: int) -> str:
    return f"{{pod: p{host // POD}, rack: r{host // RACK}}}"


class Inputs:
    """The files and stores of one scale. At 1,000 there are 16,000 hosts and 64,000 ranks."""

    def __init__(self, program: Path, folder: Path, scale: int) -> None:
        self.program, self.folder, self.scale, self.hosts = program, folder, scale, 16 * scale
        folder.mkdir()
        self.write_clusters()
        self.write_requests()
        self.write_imports()
        self.write_stores()

    def write(self, name: str, *parts: str | Iterable[str]) -> None:
        lines = (line for part in parts for line in ([part] if isinstance(part, str) else part))
        (self.folder / name).write_text("\n".join(lines) + "\n")

    def racks(self) -> Iterator[tuple[int, str]]:
        for first in range(0, self.hosts, RACK):
            yield first, f"n[{first:05}-{min(first + RACK, self.hosts) - 1:05}]"

    def write_clusters(self) -> None:
        top = f"levels: [pod, rack]\ndefaults: {{cpus: 224, memory: 2TiB, gpus: {H100S}}}\nhosts:"
        racks = (f'- {{names: "{names}", at: {place_of(first)}}}' for first, names in self.racks())
        self.write("cluster.yaml", top, racks)
        different = (
            f"- {{names: {host_name(h)}, at: {place_of(h)}, cpus: {64 + h},"
            f" labels: {{serial: s{h}}},"
            f" gpus: {{count: 8, model: {MODELS[h % 5]}, memory: {40000 + h}MiB, nvlink: all}}}}"
            for h in range(self.hosts)
        )
        self.write("different.yaml", top, different)

    def write_requests(self) -> None:
        def request(name: str, *parts: str | Iterable[str], cluster: str = "cluster") -> None:
            self.write(f"{name}.yaml", f"name: {name}\ncluster: {cluster}.yaml\njobs:", *parts)

        def mesh(dp: int) -> str:
            shape = f"shape: [4, {dp}, 8], axes: [pp, dp, tp], within: {{tp: nvlink}}"
            return f"- {{name: trainer, command: [train], mesh: {{{shape}}}}}"

        many = range(10 * self.scale)
        request("mesh", mesh(2 * self.scale))
        request("too-large", mesh(5 * self.scale))
        request("on-different", mesh(2 * self.scale), cluster="different")
        request("jobs", (f"- {{name: job{i}, tasks: {1 + i % 8}, within: host}}" for i in many))
        request("replicas", f"- {{name: server, replicas: {100 * self.scale}, device: gpu}}")
        request("shares", f"- {{name: server, replicas: {100 * self.scale}, share: 0.25}}")
        request("cpus", f"- {{name: w, tasks: {100 * self.scale}, device: cpu, cpus: 16}}")
        experts = f"shape: [2, {32 * self.scale}], axes: [dp, ep], all_to_all: [ep]"
        request("experts", f"- {{name: moe, mesh: {{{experts}}}}}")
        guests = (f"- {{name: job{i}, tasks: 8, colocate_with: base}}" for i in many)
        request("colocated", "- {name: base, tasks: 8}", guests)
        request("tf", f"- {{name: worker, tasks: {4 * self.scale}, devices_per_task: 8}}")
        request("spread", f"- {{name: s, replicas: {len(many)}, tasks: 4, spread: host}}")
        request(
            "relaxed",
            (f"- {{name: job{i}, tasks: 9, within: host}}" for i in many),
            "soft_placement: true",
        )
        rules = (
            f"- {{match: '/job:w/task:{i}', device: 'gpu:{i % 8}', hosts: {host_name(i)}}}"
            for i in many
        )
        request("rules", f"- {{name: w, tasks: {len(many)}}}\nrules:", rules)
        request("mistyped", (f"- {{name: job{i}}}" for i in many), "- {name: last, taks: 2}")
        self.write("here.yaml", "hosts: [{names: localhost, gpus: {count: 0}}]")
        local = f"- {{name: w, tasks: {max(1, self.scale // 10)}, command: ['true']}}"
        request("local", local, cluster="here")
        trace = (f"j{i},{2 ** (i % 4)},{i / self.scale},{20 + i % 60}" for i in many)
        self.write("trace.csv", "name,gpus,submit,duration", trace)

    def write_imports(self) -> None:
        nodes = [imports.kubernetes_node(host) for host in range(2 * self.scale)]
        for kind, files in {
            "slurm": imports.slurm_lines(self.hosts),
            "kubernetes": {"nodes.json": json.dumps({"kind": "List", "items": nodes})},
            "hwloc": imports.hwloc(self.scale),
            "nvidia-smi": imports.matrix(self.hosts),
        }.items():
            (self.folder / kind).mkdir()
            imports.save(self.folder / kind, files)

    def write_stores(self) -> None:
        """In held.db the mesh is placement 1, and up to 100 small placements follow it."""
        self.run("plan jobs.yaml --no-check", "jobs.db")
        self.run("plan tf.yaml --no-check", "tf.db")
        self.run("plan local.yaml --no-check", "local.db")
        self.run("plan mesh.yaml --no-check", "held.db")
        for i in range(max(1, self.scale // 10)):
            self.write("one.yaml", f"name: one{i}\ncluster: cluster.yaml\njobs: [{{name: w}}]")
            self.run("plan one.yaml --no-check", "held.db")
        self.copy_store("held.db", "drained.db")
        self.run(f"drain n[00000-{self.hosts // 8:05}] --reason test", "drained.db")
        self.copy_store("drained.db", "repaired.db")
        self.run("plan mesh.yaml --no-check", "repaired.db")

    def copy_store(self, source: str, target: str) -> None:
        for leftover in self.folder.glob(f"{target}*"):
            leftover.unlink()
        if (self.folder / source).exists():
            shutil.copy(self.folder / source, self.folder / target)

    def words(self, command: str) -> list[str | Path]:
        command = command.replace("HALF", f"n[00000-{self.hosts // 2:05}]")
        command = command.replace("NAMES", " ".join(["/job:a/task:1", "gpu"] * self.scale))
        words: list[str | Path] = [self.program]
        for word in command.split():
            words += sorted(self.folder.glob(word)) if "." in word or "*" in word else [word]
        return words

    def environment(self, store: str) -> dict[str, str]:
        return {"DPENGINE_DB": str(self.folder / store), "DPENGINE_CLAIMS_DIR": str(self.folder)}

    def run(self, command: str, store: str) -> None:
        output(self.words(command), self.environment(store))

    def time(self, case: Case) -> Timing:
        return measure(
            self.words(case.command),
            runs=RUNS,
            before=lambda: self.copy_store(case.store, "work.db"),
            env=self.environment("work.db"),
            status=case.status,
        )


def in_forms(command: str, forms: str, store: str = "empty.db") -> Iterator[Case]:
    for form in forms.split():
        yield Case(f"`{command} -o {form}`", f"{command} -o {form}", store)


def cases() -> Iterator[Case]:
    yield from in_forms("plan mesh.yaml", "table json csv html")
    yield Case("`plan --dry-run`", "plan mesh.yaml --dry-run")
    yield Case("`plan` again, an eighth of the hosts drained", "plan mesh.yaml", "drained.db")
    yield Case("`plan`, refused and explained", "plan too-large.yaml", status=3)
    yield Case("`plan`, an error after 10,000 jobs", "plan mistyped.yaml", status=2)
    yield Case("`plan`, every host different", "plan on-different.yaml")
    yield Case("`plan`, a rule for each of 10,000 tasks", "plan rules.yaml")
    yield Case("`plan`, 10,000 jobs", "plan jobs.yaml")
    yield Case("`plan`, 10,000 jobs, again", "plan jobs.yaml", "jobs.db")
    yield Case("`plan`, 10,000 colocated jobs", "plan colocated.yaml")
    yield Case("`plan`, all-to-all groups of 32,000", "plan experts.yaml")
    yield Case("`plan`, 10,000 jobs, all relaxed", "plan relaxed.yaml")
    yield Case("`plan`, 100,000 replicas", "plan replicas.yaml")
    yield Case("`plan`, 100,000 replicas that share GPUs", "plan shares.yaml")
    yield Case("`plan`, 10,000 replicas spread out", "plan spread.yaml")
    yield Case("`plan`, 100,000 CPU tasks", "plan cpus.yaml")
    yield from in_forms("show mesh", "table json csv html", "repaired.db")
    yield from in_forms("show jobs", "table html", "jobs.db")
    yield from in_forms("diff 1 mesh", "table json csv", "repaired.db")
    yield from in_forms("status", "table json csv", "repaired.db")
    yield from in_forms("history", "table json csv", "repaired.db")
    for query in ("--host n00001 --gpu 3", "--usage", "--events", "--common 1 mesh"):
        yield Case(f"`history {query}`", f"history {query}", "repaired.db")
    for kind in EXPORTS:
        yield Case(f"`export --to {kind}`", f"export mesh --to {kind}", "held.db")
    yield Case("`export --to tf-config`, 4,000 tasks", "export tf --to tf-config", "tf.db")
    yield Case("`export --to env -o json`", "export mesh --to env -o json", "held.db")
    yield Case("`run`, 100 local CPU tasks", "run local.yaml")
    yield Case("`check`, 100 local CPU tasks", "check local", "local.db")
    yield Case("`release`", "release mesh", "held.db")
    yield Case("`drain`, half the hosts", "drain HALF --reason test", "held.db")
    yield Case("`resume`, half the hosts", "resume HALF", "drained.db")
    yield Case("`import slurm`", "import slurm slurm/slurm.conf slurm/gres.conf")
    yield Case("`import kubernetes`, 2,000 hosts", "import kubernetes kubernetes/*")
    yield Case("`import hwloc`, 1,000 hosts", "import hwloc hwloc/*")
    into = "--into cluster.yaml --hosts HALF"
    yield Case("`import nvidia-smi --into`", f"import nvidia-smi nvidia-smi/* {into}")
    yield from in_forms("simulate trace.csv --cluster cluster.yaml", "table json csv")
    yield Case("`name`, 2,000 names", "name NAMES")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", type=Path)
    parser.add_argument("--only", default="", help="time the cases whose title has this text")
    arguments = parser.parse_args()
    program = arguments.program.resolve()

    rows: list[list[object]] = []
    steep = []
    with scratch(program) as folder:
        inputs = [Inputs(program, folder / name, scale) for name, scale in SCALES.items()]
        for case in (case for case in cases() if arguments.only in case.title):
            small, usual, large = (each.time(case) for each in inputs)
            growth = [large.cpu_ms / usual.cpu_ms, large.peak_mib / usual.peak_mib]
            times = [small.wall_ms, usual.wall_ms, large.wall_ms]
            rows.append([case.title, *times, large.peak_mib, *growth])
            steep += [case.title] if max(growth) > WORST_GROWTH else []
    print_table(
        "Whole processes. Large is 16,000 hosts and 64,000 ranks, or the count in the row;\n"
        "usual is a tenth of that, and small a thousandth. Growth is large over usual.",
        ["Command", "Small ms", "Usual ms", "Large ms", "Large MiB", "CPU growth", "MiB growth"],
        rows,
    )
    print(f"\nGrowth above {WORST_GROWTH}: {'; '.join(steep) or 'none'}")


if __name__ == "__main__":
    main()
