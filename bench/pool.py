"""Starts and waiting on a pool of three boxes with real sshd. It runs inside tests/interop/testbed.

Usage: pool.py PROGRAM [RUNS_OF_EACH_USER]
"""

import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from measure import measure, output, print_table

TESTBED = Path(os.environ["TESTBED"])
BOXES = ["login", "n0", "n1"]
BOOT_ID = "/proc/sys/kernel/random/boot_id"
USERS = 10
RUNS = 11
HANDOVERS = 12
IDLE_SECONDS = 20  # a run refreshes its places in the queues so often

# Says when it starts and ends, and where it was typed. It ends at a line on its box's gate.
TASK = """#!/bin/bash
echo "$1 $(date +%s%N)" >>starts-$HOSTNAME
read -r line <gate-$HOSTNAME
date +%s%N >>ends
"""


def on(box: str, line: str) -> str:
    return output(["sh", "-c", line] if box == "login" else ["on", box, line])


def set_up(program: Path, site: Path) -> dict[str, str]:
    """Gives every user one store and the default cluster, and returns the variables for that."""
    folder = TESTBED / "bin"
    shutil.copy(program, folder)
    shutil.copytree(program.parent / "tests/standin", folder / "standin", symlinks=True)
    (folder / "task").write_text(TASK)
    (folder / "task").chmod(0o755)
    site.chmod(0o777)
    env = {
        "LD_LIBRARY_PATH": str(folder / "standin"),
        "STANDIN_MACHINE": "/dev/shm/machine",
        "DPENGINE_SITE": str(site),
    }
    for number, box in enumerate(BOXES):
        on(box, f"printf 'host {number}\\ngpus 4 81920 none NVIDIA A100\\n' >/dev/shm/machine")
        # With one boot id between them, the boxes would search for each other's processes.
        on(box, f"hostname >/dev/shm/boot; mount --bind /dev/shm/boot {BOOT_ID}")
        exports = (f"export {name}={value}\n" for name, value in env.items())
        (TESTBED / f"{box}.env").write_text("".join(exports))
        os.mkfifo(site / f"gate-{box}")
    for name in ("ends", *(f"starts-{box}" for box in BOXES)):
        (site / name).touch()
        (site / name).chmod(0o666)
    (site / "cluster.yaml").write_text(output([folder / "dpengine", "import", "ssh", *BOXES], env))
    return env


def count_logins() -> int:
    logs = (TESTBED / f"{box}.sshd.log" for box in BOXES)
    return sum(log.read_text().count("Accepted publickey") for log in logs)


def time_starts(env: dict[str, str]) -> None:
    rows: list[list[object]] = []

    def add(name: str, *command: str) -> None:
        before = count_logins()
        timing = measure(command, runs=RUNS, env=env)
        rows.append([name, timing.wall_ms, round((count_logins() - before) / (RUNS + 1))])

    checked = [str(TESTBED / "bin/dpengine"), "run", "--gpus", "1"]
    run, elsewhere = [*checked, "--no-check"], ["--host", "n[0-1]", "--", "true"]
    add("`ssh n0 true`, for comparison", "ssh", "n0", "true")
    add("On this box", *run, "--", "true")
    add("On another box", *run, *elsewhere)
    add("On another box, with its GPU checked", *checked, *elsewhere)
    subprocess.run(["ip", "link", "set", "to-n1", "nomaster"], check=True)
    add("On another box, with the third cut off", *run, *elsewhere)
    subprocess.run(["ip", "link", "set", "to-n1", "master", "eth0"], check=True)
    subprocess.run(["ip", "neighbour", "flush", "all"], check=True)
    config = TESTBED / "home/root/.ssh/config"
    config.write_text("ControlMaster auto\nControlPath ~/.ssh/%C\n")
    add("On another box, with `ControlMaster auto`", *run, *elsewhere)
    for box in BOXES[1:]:
        output(["ssh", "-O", "exit", box])
    config.unlink()
    print_table("Running `true` on a pool of 3", ["Start", "Wall ms", "Logins"], rows)


def submit(site: Path, user: int, count: int, options: str = "") -> None:
    box = BOXES[user % len(BOXES)]
    run = f"dpengine run --gpus 4 --no-check --detach {options} -- task {box}"
    on(box, f"as-user user{user} sh -c 'cd {site}; for _ in $(seq {count}); do {run}; done'")


def total_of_processes(name: str, key: str, field: int) -> int:
    """The sum of a field of the line that begins with `key`, in that file of every process."""
    total = 0
    for path in Path("/proc").glob(f"[0-9]*/{name}"):
        try:
            lines = path.read_text().splitlines()
        except OSError:
            continue
        total += sum(int(line.split()[field]) for line in lines if line.startswith(key))
    return total


def resources() -> tuple[int, int, float]:
    processes = len(list(Path("/proc").glob("[0-9]*")))
    return count_logins(), processes, total_of_processes("smaps_rollup", "Pss:", 1) / 1024


def hand_over(site: Path) -> tuple[str, float]:
    """Ends the task on n0. Returns where the next was typed, and the ms until it began."""
    starts = site / "starts-n0"
    before = starts.read_text()
    (site / "gate-n0").write_text("\n")
    while (after := starts.read_text()) == before:
        time.sleep(0.02)
    box, began = after.split()[-2:]
    time.sleep(1)  # that user's next run joins the queues
    return box, (int(began) - int((site / "ends").read_text().split()[-1])) / 1e6


def time_waiting(site: Path, count: int) -> None:
    for user in range(len(BOXES)):
        submit(site, user, 1, "--host localhost")
    before = resources()
    with ThreadPoolExecutor(USERS) as threads:
        list(threads.map(lambda user: submit(site, user, count), range(USERS)))
    time.sleep(5)
    logins, processes, memory = (b - a for a, b in zip(before, resources(), strict=True))
    began = total_of_processes("schedstat", "", 0) - time.process_time_ns()
    time.sleep(IDLE_SECONDS)
    idle = (total_of_processes("schedstat", "", 0) - time.process_time_ns() - began) / 1e6
    delays = [hand_over(site) for _ in range(HANDOVERS)]
    print_table(
        f"{USERS} users on 3 boxes with {count} detached runs each, waiting; all boxes together",
        ["Figure", "Value"],
        [
            ["Logins", logins],
            ["Processes", processes],
            ["Memory (PSS), MiB", memory],
            ["CPU ms a second", idle / IDLE_SECONDS],
            *(
                [
                    f"From a task's end to the start of one typed on {where} box, ms",
                    statistics.median(ms for box, ms in delays if (box == "n0") == is_same),
                ]
                for where, is_same in (("that", True), ("another", False))
            ),
        ],
    )


def main() -> None:
    # The testbed's users may not be able to reach the build folder.
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        time_starts(set_up(Path(sys.argv[1]), Path(folder)))
        time_waiting(Path(folder), int(sys.argv[2]) if len(sys.argv) > 2 else 100)


if __name__ == "__main__":
    main()
