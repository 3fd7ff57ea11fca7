"""`run --detach`, `logs`, `wait` and `cancel` as a user calls them, on 8 stand-in GPUs.

detach.py PROGRAM STANDIN-FOLDER [WAITERS]
"""

import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from measure import _environment, measure, output, print_table, scratch

LOG_MIB = 100


class Box:
    def __init__(self, program: str, standin: str, folder: Path, leases: str):
        self.program = program
        self.folder = folder
        (folder / "machine").write_text("gpus 8 81559 switch NVIDIA H100 80GB HBM3\n")
        self.env = {
            "DPENGINE_DB": str(folder / "store.db"),
            "DPENGINE_CLAIMS_DIR": leases,
            "XDG_STATE_HOME": str(folder),
            "LD_LIBRARY_PATH": str(Path(standin).resolve()),
            "STANDIN_MACHINE": str(folder / "machine"),
        }

    def call(self, *words: str) -> str:
        return output([self.program, *words], self.env)

    def ms_of(self, *words: str) -> float:
        began = time.perf_counter()
        self.call(*words)
        return 1000 * (time.perf_counter() - began)

    def detach(self, name: str, script: str, gpus: int = 1) -> list[str]:
        options = ["--gpus", str(gpus), "--name", name, "--no-check", "--detach"]
        return ["run", *options, "--", "sh", "-c", script]

    def start_holder(self, gpus: int = 1) -> None:
        self.call(*self.detach("holder", "echo begun; exec sleep 3600", gpus))
        while "begun" not in self.call("logs", "holder"):
            time.sleep(0.005)

    def clear(self) -> None:
        for name in ["waiter", "holder"]:
            command = [self.program, "cancel", name]
            subprocess.run(command, env=_environment(self.env), capture_output=True, check=False)


def ms_from_end_to_wait(box: Box) -> float:
    stamp = box.folder / "stamp"
    box.call(*box.detach("holder", f"sleep 0.3; date +%s.%N >{stamp}"))
    box.call("wait", "holder")
    return 1000 * (time.time() - float(stamp.read_text()))


def time_single_runs(box: Box) -> list[list[object]]:
    def ms(*words: str, before: Callable[[], None] | None = None) -> float:
        return measure([box.program, *words], env=box.env, before=before).wall_ms

    rows: list[list[object]] = [
        ["`run --detach`, with room", ms(*box.detach("holder", "true"), before=box.clear)],
        ["`cancel` of a running run", ms("cancel", "holder", before=box.start_holder)],
        ["`logs` of a short log", ms("logs", "holder")],
        [
            "From a task's end to the return of `wait`",
            statistics.median(ms_from_end_to_wait(box) for _ in range(11)),
        ],
        ["`wait` for a run that has ended", ms("wait", "holder")],
    ]
    box.call(*box.detach("holder", f"yes step 1: loss 10.9 | head -c {LOG_MIB}M"))
    box.call("wait", "holder")
    return [*rows, [f"`logs` of {LOG_MIB} MiB", ms("logs", "holder")]]


def time_queue(box: Box, waiters: int) -> list[list[object]]:
    box.start_holder(gpus=8)
    started = box.folder / "started"
    times = [box.ms_of(*box.detach("waiter", f"touch {started}")) for _ in range(waiters)]
    cancelling = box.ms_of("cancel", "holder", "waiter")
    if started.exists():
        raise RuntimeError("a cancelled run has started")
    return [
        ["`run --detach`, behind a few", statistics.median(times[:11])],
        [f"`run --detach`, behind {waiters:,}", statistics.median(times[-11:])],
        [f"`cancel` of those {waiters:,} and the run before them", cancelling],
    ]


def main() -> None:
    program, standin, *waiters = sys.argv[1:]
    with scratch(program) as folder, tempfile.TemporaryDirectory(dir="/dev/shm") as leases:
        box = Box(program, standin, folder, leases)
        try:
            rows = time_single_runs(box) + time_queue(box, int(waiters[0]) if waiters else 1000)
        finally:
            box.clear()
    print_table("Detached runs", ["Command", "ms"], rows)


if __name__ == "__main__":
    main()
