"""1,000 empty commands through `run --each` and through task-spooler, and longer sweeps.

Arguments after the program and the stand-in driver's folder are further lengths of sweep.
"""

import shutil
import sqlite3
import sys
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

from measure import Timing, measure, output, print_table, scratch

COMMANDS = 1000
CHECKED_LINES = 40
RUNS = 3
MOST_RATIO = 3
MACHINE = "gpus 8 81559 switch NVIDIA H100 80GB HBM3\n"
# The server is started by the first call, and ends with the last. `tsp -w` waits for one job only.
SPOOL = """
slots=$1 count=$2
shift 2
trap 'tsp -K' EXIT
tsp -S "$slots"
for _ in $(seq "$count"); do tsp "$@"; done
tsp -w
until [ "$(tsp -l | grep -c ' finished ')" = "$count" ]; do :; done
"""
# A line, and what makes task-spooler do the same: it starts a shell only if it is told to.
LINES = {"true": ["true"], "true;": ["bash", "--norc", "-c", "true;"]}


def empty(folder: Path) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()


def time_spooler(folder: Path, slots: int, command: list[str]) -> Timing:
    spool = folder / "spool"
    env = {"TMPDIR": str(spool), "TS_MAXFINISHED": str(COMMANDS)}
    # A socket's path may have only 107 bytes.
    script = f'set -e; cd "$TMPDIR"; export TS_SOCKET=/proc/$$/cwd/socket; {SPOOL}'
    words = ["sh", "-c", script, "sh", str(slots), str(COMMANDS), *command]
    return measure(words, runs=RUNS, env=env, before=lambda: empty(spool))


class Sweeps:
    """Each starts from an empty store on disk, on eight GPUs of the stand-in driver."""

    def __init__(self, program: str, driver: Path, folder: Path, leases: Path) -> None:
        self.program, self.state, self.lines = program, folder / "state", folder / "lines.txt"
        (folder / "machine").write_text(MACHINE)
        self.env = {
            "DPENGINE_DB": str(self.state / "placements.db"),
            "DPENGINE_CLAIMS_DIR": str(leases),
            "DPENGINE_SITE": str(self.state),
            "XDG_STATE_HOME": str(self.state),
            "LD_LIBRARY_PATH": str(driver.resolve()),
            "STANDIN_MACHINE": str(folder / "machine"),
        }

    def expect(self, count: int, rows: str) -> None:
        with closing(sqlite3.connect(self.env["DPENGINE_DB"])) as store:
            if (found := store.execute(f"SELECT count(*) FROM {rows}").fetchone()[0]) != count:
                raise RuntimeError(f"the store has {found} {rows}, and not {count}")

    def time(self, line: str, count: int, slots: int, runs: int, checks: bool = False) -> Timing:
        self.lines.write_text(f"{line}\n" * count)
        # Only dpengine needs the stand-in, and looking there would slow each command's start.
        command = [self.program, "run", "--gpus", "1", "--env", "LD_LIBRARY_PATH="]
        command += ["--max", str(slots), "--each", str(self.lines)]
        command += [] if checks else ["--no-check"]
        timing = measure(command, runs=runs, env=self.env, before=lambda: empty(self.state))
        self.expect(count, "runs WHERE state = 'finished'")
        self.expect(count * checks, "checks WHERE test = 'memory' AND result = 'passed'")
        return timing


def compare(sweeps: Sweeps, folder: Path) -> None:
    rows = []
    for line, command in LINES.items():
        for slots in (1, 8):
            ours = sweeps.time(line, COMMANDS, slots, RUNS).wall_ms
            theirs = time_spooler(folder, slots, command).wall_ms
            within = "yes" if ours <= MOST_RATIO * theirs else "NO"
            rows.append([f"`{line}`", slots, ours, theirs, ours / theirs, within])
    version = output(["tsp", "-V"]).split(" - ")[0]
    print_table(
        f"{COMMANDS:,} empty commands beside {version}",
        ["Line", "At once", "--each ms", "tsp ms", "Ratio", f"At most {MOST_RATIO}"],
        rows,
    )


def time_lengths(sweeps: Sweeps, counts: list[int]) -> None:
    rows = []
    for count, checks in [(CHECKED_LINES, True), *((count, False) for count in counts)]:
        timing = sweeps.time("true", count, 8, 1, checks)
        per_line = [timing.wall_ms / count, timing.cpu_ms / count]
        rows.append([count, "yes" if checks else "no", *per_line, timing.peak_mib])
    print_table(
        "Sweeps of `true`, 8 at once",
        ["Lines", "Checks", "Wall ms a line", "CPU ms a line", "Peak MiB"],
        rows,
    )


def main() -> None:
    program, driver = sys.argv[1], Path(sys.argv[2])
    # Leases are in memory, as they are by default.
    with scratch(program) as folder, TemporaryDirectory(dir="/dev/shm") as leases:
        sweeps = Sweeps(program, driver, folder, Path(leases))
        compare(sweeps, folder)
        time_lengths(sweeps, [COMMANDS, 10 * COMMANDS, *map(int, sys.argv[3:])])


if __name__ == "__main__":
    main()
