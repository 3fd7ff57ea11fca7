"""1,000 empty commands through `run --each` and through task-spooler, and longer sweeps."""

import shutil
import sqlite3
import sys
from contextlib import closing
from pathlib import Path

from measure import Timing, measure, output, print_table, scratch

COMMANDS = 1000
RUNS = 5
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


def empty(folder: Path) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()


def time_spooler(folder: Path, slots: int, command: list[str]) -> Timing:
    spool = folder / "spool"
    # A socket's path may have only 107 bytes.
    env = {"TMPDIR": str(spool), "TS_MAXFINISHED": str(COMMANDS)}
    script = f'set -e; cd "$TMPDIR"; export TS_SOCKET=/proc/$$/cwd/socket; {SPOOL}'
    words = ["sh", "-c", script, "sh", str(slots), str(COMMANDS), *command]
    return measure(words, runs=RUNS, env=env, before=lambda: empty(spool))


class Sweeps:
    """Each starts from an empty store, on eight GPUs of the stand-in driver."""

    def __init__(self, program: str, driver: Path, folder: Path) -> None:
        self.program, self.state, self.lines = program, folder / "state", folder / "lines.txt"
        (folder / "machine").write_text(MACHINE)
        self.env = {
            "DPENGINE_DB": str(self.state / "placements.db"),
            "DPENGINE_CLAIMS_DIR": str(self.state),
            "DPENGINE_SITE": str(self.state),
            "XDG_STATE_HOME": str(self.state),
            "LD_LIBRARY_PATH": str(driver.resolve()),
            "STANDIN_MACHINE": str(folder / "machine"),
        }

    def time(self, count: int, slots: int, runs: int) -> Timing:
        self.lines.write_text("true\n" * count)
        options = ["--gpus", "1", "--no-check", "--max", str(slots), "--each", str(self.lines)]
        timing = measure(
            [self.program, "run", *options],
            runs=runs,
            env=self.env,
            before=lambda: empty(self.state),
        )
        with closing(sqlite3.connect(self.env["DPENGINE_DB"])) as store:
            query = "SELECT count(*) FROM attempts WHERE outcome = 'finished'"
            if (finished := store.execute(query).fetchone()[0]) != count:
                raise RuntimeError(f"{finished} of {count} lines are recorded as finished")
        return timing


def main() -> None:
    program, driver = sys.argv[1], Path(sys.argv[2])
    with scratch(program) as folder:
        sweeps = Sweeps(program, driver, folder)
        rows = []
        for slots in (1, 8):
            ours = sweeps.time(COMMANDS, slots, RUNS).wall_ms
            bare = time_spooler(folder, slots, ["true"]).wall_ms
            shell = time_spooler(folder, slots, ["bash", "--norc", "-c", "true"]).wall_ms
            rows.append([slots, ours, bare, ours / bare, shell, ours / shell])
        version = output(["tsp", "-V"]).split(" - ")[0]
        print_table(
            f"{COMMANDS:,} empty commands beside {version} (target: at most 3 times its time)",
            ["Slots", "--each ms", "`tsp true` ms", "Ratio", "`tsp bash -c true` ms", "Ratio"],
            rows,
        )
        counts = [1000, 10000, *map(int, sys.argv[3:])]
        timings = [(count, sweeps.time(count, 8, 1)) for count in counts]
        print_table(
            "Longer sweeps, 8 at once",
            ["Lines", "Wall ms a line", "CPU ms a line", "Peak MiB"],
            [[n, each.wall_ms / n, each.cpu_ms / n, each.peak_mib] for n, each in timings],
        )


if __name__ == "__main__":
    main()
