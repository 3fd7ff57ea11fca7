"""`run --detach`, `logs`, `wait` and `cancel` on 8 stand-in GPUs, beside task-spooler with 8 slots.

detach.py PROGRAM STANDIN-FOLDER [WAITERS]
"""

import os
import statistics
import sys
import tempfile
import time
from abc import ABC, abstractmethod
from pathlib import Path

from measure import measure, output, print_table, scratch

LOG_MIB = 100
REPEATS = 11


class Tool(ABC):
    """The methods that return words give a command, and do not run it."""

    env: dict[str, str]

    @abstractmethod
    def detach(self, script: str, gpus: int = 1) -> list[str]: ...

    @abstractmethod
    def about(self, command: str, run: str) -> list[str]: ...

    @abstractmethod
    def stop(self, running: str, waiting: list[str]) -> None:
        """Returns when all have ended."""

    @abstractmethod
    def close(self) -> None: ...

    def call(self, words: list[str]) -> str:
        return output(words, self.env).strip()

    def wait(self, run: str) -> None:
        self.call(self.about("wait", run))


class Dpengine(Tool):
    def __init__(self, program: str, standin: str, folder: Path, leases: str):
        self.program = program
        (folder / "machine").write_text("gpus 8 81559 switch NVIDIA H100 80GB HBM3\n")
        self.env = {
            "DPENGINE_DB": str(folder / "store.db"),
            "DPENGINE_CLAIMS_DIR": leases,
            "XDG_STATE_HOME": str(folder),
            "LD_LIBRARY_PATH": str(Path(standin).resolve()),
            "STANDIN_MACHINE": str(folder / "machine"),
        }

    def detach(self, script: str, gpus: int = 1) -> list[str]:
        options = ["--gpus", str(gpus), "--no-check", "--detach"]
        return [self.program, "run", *options, "--", "sh", "-c", script]

    def about(self, command: str, run: str) -> list[str]:
        return [self.program, command, run]

    def stop(self, running: str, waiting: list[str]) -> None:
        self.call(self.about("cancel", "run" if waiting else running))

    def close(self) -> None:
        self.call(self.about("cancel", "run"))


class Spooler(Tool):
    def __init__(self, folder: Path, sockets: str):
        self.env = {"TMPDIR": str(folder), "TS_SOCKET": f"{sockets}/socket"}
        self.call(["tsp", "-S", "8"])

    def detach(self, script: str, gpus: int = 1) -> list[str]:
        return ["tsp", "-N", str(gpus), "sh", "-c", script]

    def about(self, command: str, run: str) -> list[str]:
        return ["tsp", {"logs": "-c", "wait": "-w"}[command], run]

    def stop(self, running: str, waiting: list[str]) -> None:
        # It removes one job a call, and its kill does not wait.
        script = "for job; do tsp -r $job; done; tsp -k $0; tsp -w $0 || true"
        self.call(["sh", "-c", script, running, *waiting])

    def close(self) -> None:
        self.call(["tsp", "-K"])


def ms_since(began: float) -> float:
    return 1000 * (time.time() - began)


def start_holder(tool: Tool, folder: Path, gpus: int) -> str:
    begun = folder / "begun"
    begun.unlink(missing_ok=True)
    run = tool.call(tool.detach(f"touch {begun}; exec sleep 600", gpus))
    while not begun.exists():
        time.sleep(0.005)
    return run


def time_one_run(tool: Tool, folder: Path) -> dict[str, float]:
    stamp = folder / "stamp"
    began = time.time()
    run = tool.call(tool.detach(f"sleep 0.1; echo done; date +%s.%N >{stamp}"))
    times = {"`run --detach`, with room": ms_since(began)}
    tool.wait(run)
    times["From a task's end to the return of `wait`"] = ms_since(float(stamp.read_text()))
    for command, row in [("wait", "`wait` for an ended run"), ("logs", "`logs` of one line")]:
        began = time.time()
        tool.call(tool.about(command, run))
        times[row] = ms_since(began)
    run = start_holder(tool, folder, gpus=1)
    began = time.time()
    tool.stop(run, [])
    return times | {"`cancel` of a running run": ms_since(began)}


def time_long_log(tool: Tool) -> dict[str, float]:
    run = tool.call(tool.detach(f"yes step 1: loss 10.9 | head -c {LOG_MIB}M"))
    tool.wait(run)
    timing = measure(tool.about("logs", run), runs=3, env=tool.env)
    os.sync()  # or the next commits would wait for this log
    return {f"`logs` of {LOG_MIB} MiB": timing.wall_ms}


def time_queue(tool: Tool, folder: Path, waiters: int) -> dict[str, float]:
    holder = start_holder(tool, folder, gpus=8)
    started = folder / "started"
    runs, times = [], []
    for _ in range(waiters):
        began = time.time()
        runs.append(tool.call(tool.detach(f"touch {started}")))
        times.append(ms_since(began))
    began = time.time()
    tool.stop(holder, runs)
    cancelling = ms_since(began)
    if started.exists():
        raise RuntimeError("a cancelled run has started")
    return {
        "`run --detach`, behind a few": statistics.median(times[:REPEATS]),
        f"`run --detach`, behind {waiters:,}": statistics.median(times[-REPEATS:]),
        f"`cancel` of those {waiters:,} and the running one": cancelling,
    }


def time_tool(tool: Tool, folder: Path, waiters: int) -> dict[str, float]:
    try:
        rounds = [time_one_run(tool, folder) for _ in range(REPEATS)]
        times = {row: statistics.median(one[row] for one in rounds) for row in rounds[0]}
        return times | time_long_log(tool) | time_queue(tool, folder, waiters)
    finally:
        tool.close()


def main() -> None:
    program, standin, *given = sys.argv[1:]
    # task-spooler's server takes fewer than 1,000 clients, and makes the next one wait.
    waiters = int(given[0]) if given else 900
    with scratch(program) as folder, tempfile.TemporaryDirectory(dir="/dev/shm") as memory:
        theirs = time_tool(Spooler(folder, memory), folder, waiters)
        ours = time_tool(Dpengine(program, standin, folder, memory), folder, waiters)
    rows = [[row, ours[row], theirs[row], ours[row] / theirs[row]] for row in ours]
    print_table("Detached runs", ["Command", "dpengine ms", "task-spooler ms", "Ratio"], rows)


if __name__ == "__main__":
    main()
