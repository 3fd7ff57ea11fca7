"""Times every command and output form on a small, a usual and a ten times larger input."""

import argparse
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from command_inputs import RUN, Inputs
from measure import Timing, measure, print_table, scratch

SCALES = {"small": 1, "usual": 100, "large": 1000}
RUNS = 3
WORST_GROWTH = 12  # of CPU time or memory, for ten times the input
EXPORTS = ("env", "torchrun", "slurm", "mpi", "deepspeed", "kubernetes")


@dataclass(frozen=True)
class Case:
    """In a command, a word with a dot or a star names files that `Inputs` wrote."""

    title: str
    command: str
    store: str = "empty.db"  # each run starts from a copy of it
    status: int = 0
    first: str = ""  # untimed commands before and after each run
    last: str = ""


def time_case(inputs: Inputs, case: Case) -> Timing:
    def untimed(command: str) -> None:
        if command:
            inputs.run(command, "work.db")

    def prepare() -> None:
        inputs.copy_store(case.store, "work.db")
        untimed(case.first)

    return measure(
        inputs.words(case.command),
        runs=RUNS,
        before=prepare,
        after=lambda: untimed(case.last),
        env=inputs.environment("work.db"),
        status=case.status,
    )


def in_forms(command: str, forms: str, store: str = "empty.db") -> Iterator[Case]:
    for form in forms.split():
        yield Case(f"`{command} -o {form}`", f"{command} -o {form}", store)


def planning() -> Iterator[Case]:
    yield Case("`init`, a sample", "init llama-405b")
    yield Case("`init`, a model", "init config.json --gpus GPUS")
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
    yield from in_forms("plan workload.yaml", "table json html")
    yield from in_forms("grade workload.yaml --hostfile hosts.txt", "table json csv")
    yield Case("`grade`, a rankfile", "grade mesh.yaml --hostfile ranks.txt")


def placements() -> Iterator[Case]:
    yield from in_forms("gpus --cluster cluster.yaml", "table json csv", "repaired.db")
    yield Case("`gpus`, 10,000 jobs", "gpus --cluster cluster.yaml", "jobs.db")
    for part in ("--rank 5", "--request", "--cluster"):
        yield Case(f"`show {part}`", f"show mesh {part}", "repaired.db")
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
    template = "export mesh --to kubernetes --template pod.yaml --queue q"
    yield Case("`export --to kubernetes --template --queue`", template, "held.db")
    yield Case("`run`, 100 local CPU tasks", "run local.yaml")
    watched = "run local.yaml --restarts 1 --hang-after 1h --time 1h --env A=b --log-dir logs*"
    yield Case("`run --restarts --hang-after --time --env --log-dir`", watched)
    yield Case("`check`, 100 local CPU tasks", "check local", "local.db")
    yield Case("`release`", "release mesh", "held.db")
    yield Case("`drain`, half the hosts", "drain HALF --reason test", "held.db")
    yield Case("`resume`, half the hosts", "resume HALF", "drained.db")


def runs() -> Iterator[Case]:
    """runs.db has 10,000 runs that have ended."""
    yield Case("`run --each`, 1,000 lines", f"{RUN} --each true.txt")
    yield Case("`run --gpus`, after 10,000 runs", f"{RUN} -- true", "runs.db")
    yield Case("`run --detach`", f"{RUN} --name d --detach -- true", "runs.db", last="wait d")
    hold = "plan --gpus 1 --no-check --name held --hold 1h"
    yield Case("`plan --gpus --hold`", hold, "runs.db", last="release held")
    for query in ("--runs", "--failed", "--failed --sweep 2", "--runs -o json", "--runs -o csv"):
        yield Case(f"`history {query}`, 10,000 runs", f"history {query}", "runs.db")
    for query in ("--usage", "--events", "--trace", "--gpu 3"):
        yield Case(f"`history {query}`, 10,000 runs", f"history {query}", "runs.db")
    yield Case("`show --run`", "show 2 --run", "runs.db")
    yield Case("`wait`, a sweep that has ended", "wait swept", "runs.db", status=1)
    yield Case("`logs`, a million lines", "logs loud --db runs.db")
    sweep, cancel = f"{RUN} --each sleeps.txt --detach", "cancel sleeps"
    yield Case("`run --each --detach`, 10,000 lines", sweep, last=cancel)
    for command in ("status", "status -o json", "gpus", "history --runs", cancel):
        yield Case(f"`{command}`, 10,000 waiting", command, first=sweep, last=cancel)


def others() -> Iterator[Case]:
    yield Case("`import slurm`", "import slurm slurm/slurm.conf slurm/gres.conf")
    yield Case("`import kubernetes`, 2,000 hosts", "import kubernetes kubernetes/*")
    yield Case("`import hwloc`, 1,000 hosts", "import hwloc hwloc/*")
    yield Case("`import infiniband`, 4,000 hosts", "import infiniband infiniband/*")
    yield Case("`import aws`", "import aws aws/*")
    into = "--into cluster.yaml --hosts HALF"
    yield Case("`import nvidia-smi --into`", f"import nvidia-smi nvidia-smi/* {into}")
    yield from in_forms("simulate trace.csv --cluster cluster.yaml", "table json csv")
    yield Case("`simulate`, every host different", "simulate trace.csv --cluster different.yaml")
    yield Case("`simulate`, jobs of several hosts", "simulate gangs.csv --cluster cluster.yaml")
    yield Case("`name`, 2,000 names", "name NAMES")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", type=Path)
    parser.add_argument("driver", type=Path, help="the folder of the stand-in driver")
    parser.add_argument("--only", default="", help="time the cases whose title has this text")
    arguments = parser.parse_args()
    program, driver = arguments.program.resolve(), arguments.driver.resolve()
    cases = [*planning(), *placements(), *runs(), *others()]

    rows: list[list[object]] = []
    steep = []
    with scratch(program) as folder:
        inputs = [Inputs(program, driver, folder / name, scale) for name, scale in SCALES.items()]
        for case in (case for case in cases if arguments.only in case.title):
            small, usual, large = (time_case(each, case) for each in inputs)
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
