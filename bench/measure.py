"""Times whole processes, and prints the results as a table."""

import os
import shutil
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

Command = Sequence[str | Path]
Result = TypeVar("Result")


@dataclass(frozen=True)
class Timing:
    """Medians over the runs, in milliseconds, and the peak memory of one more run."""

    wall_ms: float
    cpu_ms: float
    peak_mib: float


@contextmanager
def scratch(program: str | Path) -> Iterator[Path]:
    """A folder beside the program, since /tmp may be memory, where a sync costs nothing."""
    with tempfile.TemporaryDirectory(prefix="bench-", dir=Path(program).resolve().parent) as folder:
        yield Path(folder)


def _environment(extra: Mapping[str, str] | None) -> dict[str, str]:
    ours = ("CUDA_VISIBLE_DEVICES", "DPENGINE_", "SLURM_JOB_ID")
    inherited = {name: value for name, value in os.environ.items() if not name.startswith(ours)}
    return inherited | dict(extra or {})


def output(command: Command, env: Mapping[str, str] | None = None, status: int = 0) -> str:
    """What a command prints. Any exit status but `status` is an error."""
    done = subprocess.run(command, env=_environment(env), capture_output=True, text=True)
    if done.returncode != status:
        raise RuntimeError(f"{command} exited {done.returncode}:\n{done.stderr}")
    return done.stdout


def _run(command: Command, env: Mapping[str, str], status: int) -> tuple[float, float]:
    """Wall and CPU milliseconds of one run, whose output is thrown away."""
    words = [str(word) for word in command]
    path = shutil.which(words[0]) or words[0]
    with open(os.devnull, "r+b") as null, tempfile.TemporaryFile() as errors:
        streams = [null.fileno(), null.fileno(), errors.fileno()]
        actions = [(os.POSIX_SPAWN_DUP2, file, stream) for stream, file in enumerate(streams)]
        began = time.perf_counter()
        _, ending, usage = os.wait4(os.posix_spawn(path, words, env, file_actions=actions), 0)
        wall = time.perf_counter() - began
        if (code := os.waitstatus_to_exitcode(ending)) != status:
            errors.seek(0)
            raise RuntimeError(f"{words} exited {code}:\n{errors.read().decode(errors='replace')}")
    return 1000 * wall, 1000 * (usage.ru_utime + usage.ru_stime)


def _peak_mib(command: Command, env: Mapping[str, str], status: int) -> float:
    # A child's peak starts at its parent's size, so a small parent has to do the measuring.
    with tempfile.NamedTemporaryFile("r") as report:
        _run(["time", "--quiet", "--format=%M", f"--output={report.name}", *command], env, status)
        return int(report.read()) / 1024


def measure(
    command: Command,
    *,
    runs: int = 11,
    before: Callable[[], object] = lambda: None,
    after: Callable[[], object] = lambda: None,
    env: Mapping[str, str] | None = None,
    status: int = 0,
) -> Timing:
    """Runs a command `runs` times after one run that warms up and finds its peak memory.

    `before` and `after` are called around every run, untimed. `env` adds to the environment. Any
    exit status but `status` is an error. Needs GNU time.
    """
    environment = _environment(env)

    def once(run: Callable[[Command, Mapping[str, str], int], Result]) -> Result:
        before()
        try:
            return run(command, environment, status)
        finally:
            after()

    peak = once(_peak_mib)
    times = [once(_run) for _ in range(runs)]
    walls, cpus = zip(*times, strict=True)
    return Timing(statistics.median(walls), statistics.median(cpus), peak)


def _cell(value: object) -> str:
    if isinstance(value, float):
        return f"{value:,.2f}" if abs(value) < 10 else f"{value:,.1f}"
    return f"{value:,}" if isinstance(value, int) else str(value)


def print_table(title: str, header: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    """Prints Markdown that also reads well on a terminal. Columns of numbers align right."""
    lines = [list(header), *([_cell(value) for value in row] for row in rows)]
    widths = [max(3, *map(len, column)) for column in zip(*lines, strict=True)]
    numeric = [any(isinstance(row[i], int | float) for row in rows) for i in range(len(header))]
    columns = list(zip(widths, numeric, strict=True))
    lines.insert(1, ["-" * (width - 1) + (":" if right else "-") for width, right in columns])
    print(f"\n{title}\n")
    for line in lines:
        cells = (
            cell.rjust(width) if right else cell.ljust(width)
            for cell, (width, right) in zip(line, columns, strict=True)
        )
        print(f"| {' | '.join(cells)} |", flush=True)
