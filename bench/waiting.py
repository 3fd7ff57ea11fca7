"""The queue, with each waiting run a `run --wait` process of its own, on 8 stand-in GPUs.

waiting.py PROGRAM STANDIN-FOLDER [WAITERS...]
"""

import os
import select
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from measure import _environment, measure, output, print_table, scratch

GPUS = 8
IDLE_SECONDS = 20
# Each line that is written to the gate ends one run.
GATED = ["sh", "-c", 'echo begun; read -r _ <"$GATE"']


class Box:
    """A machine whose GPUs are each held by a plan, and whose runs all print to one pipe."""

    def __init__(self, program: str, standin: str, folder: Path, leases: str, checks: bool):
        self.program = program
        self.checks = [] if checks else ["--no-check"]
        (folder / "machine").write_text(f"gpus {GPUS} 81559 switch NVIDIA H100 80GB HBM3\n")
        os.mkfifo(folder / "gate")
        self.gate = os.open(folder / "gate", os.O_RDWR)
        self.env = {
            "DPENGINE_DB": str(folder / "store.db"),
            "DPENGINE_CLAIMS_DIR": leases,
            "LD_LIBRARY_PATH": str(Path(standin).resolve()),
            "STANDIN_MACHINE": str(folder / "machine"),
            "GATE": str(folder / "gate"),
        }
        self.printed, self.printing = os.pipe()
        self.unread = b""
        self.runs: list[subprocess.Popen[bytes]] = []
        self.cpu_plan = folder / "cpu.yaml"
        self.cpu_plan.write_text("name: cpu\njobs: [{name: w, device: cpu}]\n")
        for gpu in range(GPUS):
            request = folder / "held.yaml"
            request.write_text(f"name: held{gpu}\njobs: [{{name: w}}]\n")
            output([program, "plan", request, "--no-check"], self.env)

    def start(self, *words: str) -> subprocess.Popen[bytes]:
        return subprocess.Popen(
            [self.program, *words],
            env=_environment(self.env),
            stdin=subprocess.DEVNULL,
            stdout=self.printing,
            stderr=self.printing,
        )

    def ms_until(self, text: bytes, began: float, count: int = 1) -> float:
        for _ in range(count):
            while text not in self.unread:
                if not select.select([self.printed], [], [], 120)[0]:
                    raise RuntimeError(f"nothing printed {text!r}:\n{self.unread.decode()}")
                self.unread += os.read(self.printed, 65536)
            self.unread = self.unread.partition(text)[2]
        return 1000 * (time.perf_counter() - began)

    def enqueue(self, command: list[str]) -> float:
        began = time.perf_counter()
        name = f"--name=job{len(self.runs)}"
        self.runs.append(self.start("run", "--gpus=1", "--wait", name, *self.checks, "--", *command))
        return self.ms_until(b"waiting for room", began)

    def release(self, *gpus: int) -> float:
        """From the start of `dpengine release` until as many commands have begun."""
        began = time.perf_counter()
        release = self.start("release", *(f"held{gpu}" for gpu in gpus))
        ms = self.ms_until(b"begun", began, len(gpus))
        release.wait()
        return ms

    def end_runs(self, count: int) -> float:
        """From telling so many commands to exit until as many others have begun."""
        began = time.perf_counter()
        os.write(self.gate, b"\n" * count)
        return self.ms_until(b"begun", began, count)

    def refill(self, count: int) -> None:
        for _ in range(count):
            self.enqueue(GATED)
        time.sleep(0.2)

    def close(self) -> None:
        for run in reversed(self.runs):
            run.terminate()
        for run in self.runs:
            run.communicate()
        for descriptor in (self.gate, self.printed, self.printing):
            os.close(descriptor)


@contextmanager
def held_box(program: str, standin: str, checks: bool = False) -> Iterator[Box]:
    with scratch(program) as folder, tempfile.TemporaryDirectory(dir="/dev/shm") as leases:
        box = Box(program, standin, folder, leases, checks)
        try:
            yield box
        finally:
            box.close()


def cpu_ms(box: Box) -> list[float]:
    """What each run has used so far."""
    texts = (Path(f"/proc/{run.pid}/schedstat").read_text() for run in box.runs)
    return [int(text.split()[0]) / 1e6 for text in texts]


def own_kib(pid: int) -> int:
    """The memory that the process shares with no other, and its page tables."""
    text = Path(f"/proc/{pid}/smaps_rollup").read_text() + Path(f"/proc/{pid}/status").read_text()
    lines = (line.split() for line in text.splitlines())
    return sum(int(words[1]) for words in lines if words[0] in ("Private_Dirty:", "VmPTE:"))


def while_waiting(box: Box, waiters: int) -> list[object]:
    joins = [box.enqueue(GATED) for _ in range(waiters)]
    time.sleep(3)
    before = cpu_ms(box)
    time.sleep(IDLE_SECONDS)
    used = [after - earlier for after, earlier in zip(cpu_ms(box), before, strict=True)]
    plan: list[str | Path] = [box.program, "plan", box.cpu_plan, "--no-check"]
    return [
        waiters,
        statistics.median(joins[-9:]),
        sum(used),
        sum(ms > 0 for ms in used),
        int(statistics.median(own_kib(run.pid) for run in box.runs)),
        measure([box.program, "status"], env=box.env).wall_ms,
        measure(plan, env=box.env).wall_ms,
    ]


def starts(box: Box, waiters: int) -> list[object]:
    """The queue is filled again after each start."""
    releases, ends = [], []
    for gpu in range(GPUS):
        releases.append(box.release(gpu))
        box.refill(1)
    for _ in range(15):
        ends.append(box.end_runs(1))
        box.refill(1)
    return [
        waiters,
        "no" if box.checks else "yes",
        statistics.median(ends),
        max(ends),
        statistics.median(releases),
        max(releases),
        box.end_runs(GPUS),
    ]


def emptying(box: Box, waiters: int) -> list[object]:
    for _ in range(waiters):
        box.enqueue(["echo", "begun"])
    began = time.perf_counter()
    ms = box.release(*range(GPUS))
    ms = max(ms, box.ms_until(b"begun", began, waiters - GPUS))
    return [waiters, ms / 1000, ms / waiters]


def main(program: str, standin: str, *sizes: str) -> None:
    counts = [int(size) for size in sizes] or [10, 100, 300, 1000]
    waiting, starting, emptied = [], [], []
    for waiters in counts:
        with held_box(program, standin) as box:
            waiting.append(while_waiting(box, waiters))
            starting.append(starts(box, waiters))
        with held_box(program, standin) as box:
            emptied.append(emptying(box, waiters))
    for waiters in sorted({counts[0], counts[-1]}):
        with held_box(program, standin, checks=True) as box:
            box.refill(waiters)
            starting.append(starts(box, waiters))
    print_table(
        "Milliseconds from a release to the next start (target: under 50, checks aside)",
        ["Waiting", "Checks", "A run ends", "Worst", "`release`", "Worst", "8 runs end"],
        starting,
    )
    idle = f"CPU ms of all in {IDLE_SECONDS} s"
    print_table(
        "While they wait",
        ["Waiting", "Last joins, ms", idle, "That woke", "KiB each", "`status` ms", "`plan` ms"],
        waiting,
    )
    print_table("Emptying a queue of `echo`s", ["Waiting", "Seconds", "ms each"], emptied)


if __name__ == "__main__":
    main(*sys.argv[1:])
