"""The queue, with each waiting run a `run --wait` process of its own, on 8 stand-in GPUs.

waiting.py PROGRAM STANDIN-FOLDER [WAITERS...]

There must be at least 8 waiters, one for each GPU.
"""

import os
import resource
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
        self.checks = checks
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
        for gpu in range(GPUS):
            output([program, "plan", "--gpus=1", f"--name=held{gpu}", "--no-check"], self.env)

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

    def enqueue(self, command: list[str], count: int = 1) -> float:
        """Starts so many runs at once, and tells how long it takes until they all wait."""
        began = time.perf_counter()
        options = ["--gpus=1", "--wait"] + ([] if self.checks else ["--no-check"])
        for _ in range(count):
            name = f"--name=job{len(self.runs)}"
            self.runs.append(self.start("run", name, *options, "--", *command))
        return self.ms_until(b"waiting for room", began, count)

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


def cpu_ms(box: Box) -> float:
    """What the runs have used so far."""
    texts = (Path(f"/proc/{run.pid}/schedstat").read_text() for run in box.runs)
    return sum(int(text.split()[0]) for text in texts) / 1e6


def sleeps(box: Box) -> list[int]:
    """How often each run has gone to sleep so far."""
    texts = (Path(f"/proc/{run.pid}/status").read_text() for run in box.runs)
    return [int(text.partition("\nvoluntary_ctxt_switches:")[2].split()[0]) for text in texts]


def sleeps_since(box: Box, before: list[int]) -> list[int]:
    return [now - then for now, then in zip(sleeps(box), before, strict=True)]


def own_kib(pid: int) -> int:
    """The memory that the process shares with no other, and its page tables."""
    text = Path(f"/proc/{pid}/smaps_rollup").read_text() + Path(f"/proc/{pid}/status").read_text()
    lines = (line.split() for line in text.splitlines())
    return sum(int(words[1]) for words in lines if words[0] in ("Private_Dirty:", "VmPTE:"))


def while_waiting(box: Box, waiters: int) -> list[object]:
    time.sleep(3)
    cpu_before, sleeps_before = cpu_ms(box), sleeps(box)
    time.sleep(IDLE_SECONDS)
    switches = sleeps_since(box, sleeps_before)
    return [
        waiters,
        sum(count > 0 for count in switches),
        sum(switches),
        cpu_ms(box) - cpu_before,
        int(statistics.median(own_kib(run.pid) for run in box.runs)),
        measure([box.program, "status"], env=box.env).wall_ms,
    ]


def starts(box: Box, waiters: int) -> list[object]:
    """The queue is filled again after each start."""
    releases, ends, woken = [], [], []
    for gpu in range(GPUS):
        before = sleeps(box)
        releases.append(box.release(gpu))
        time.sleep(0.2)
        woken.append(sum(count > 0 for count in sleeps_since(box, before)[gpu:]))
        box.refill(1)
    for _ in range(15):
        ends.append(box.end_runs(1))
        box.refill(1)
    return [
        waiters,
        "yes" if box.checks else "no",
        statistics.median(ends),
        max(ends),
        statistics.median(releases),
        max(releases),
        statistics.median_high(woken),
    ]


def burst(box: Box, waiters: int) -> list[object]:
    joined_ms = box.enqueue(["echo", "begun"], waiters)
    began = time.perf_counter()
    box.release(*range(GPUS))
    emptied_ms = box.ms_until(b"begun", began, waiters - GPUS)
    return [waiters, joined_ms / 1000, emptied_ms / 1000]


def main(program: str, standin: str, *sizes: str) -> None:
    resource.setrlimit(resource.RLIMIT_NOFILE, (1024, 1024))
    counts = [int(size) for size in sizes]
    waiting, starting, bursts = [], [], []
    for waiters in counts or [10, 1000]:
        with held_box(program, standin) as box:
            box.refill(waiters)
            waiting.append(while_waiting(box, waiters))
            starting.append(starts(box, waiters))
    with held_box(program, standin, checks=True) as box:
        box.refill(10)
        starting.append(starts(box, 10))
    for waiters in counts or [100, 300]:
        with held_box(program, standin) as box:
            bursts.append(burst(box, waiters))
    print_table(
        "Milliseconds from a release to the next start (target: under 50, checks aside)",
        ["Waiting", "Checks", "A run ends", "Worst", "`release`", "Worst", "Waiters woken"],
        starting,
    )
    print_table(
        f"In {IDLE_SECONDS} idle seconds (target: no CPU)",
        ["Waiting", "Woke", "Context switches", "CPU ms of all", "KiB each", "`status` ms"],
        waiting,
    )
    print_table(
        "Runs of `echo` that are submitted at once",
        ["Runs", "Seconds until all wait", "Seconds from a release until all have run"],
        bursts,
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
