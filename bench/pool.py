"""Starts on a pool of three boxes with real sshd. It runs inside tests/interop/testbed.

Usage: pool.py PROGRAM [WAITERS]
"""

import os
import subprocess
import sys
import time
from pathlib import Path

from measure import measure, output, print_table, scratch

TESTBED = Path(os.environ["TESTBED"])
BOXES = ["login", "n0", "n1"]
RUNS = 11


def give_boxes_gpus(program: str, folder: Path) -> dict[str, str]:
    """The variables of a user on `login`, who has the pool as the default cluster."""
    driver = {
        "LD_LIBRARY_PATH": f"{Path(program).parent}/tests/standin",
        "STANDIN_MACHINE": "/dev/shm/machine",
    }
    for number, box in enumerate(BOXES):
        write = f"printf 'host {number}\\ngpus 4 81920 none NVIDIA A100\\n' >/dev/shm/machine"
        output(["sh", "-c", write] if box == "login" else ["on", box, write])
        exports = (f"export {name}={value}\n" for name, value in driver.items())
        (TESTBED / f"{box}.env").write_text("".join(exports))
    env = driver | {"DPENGINE_DB": str(folder / "store.db")}
    (folder / "pool.yaml").write_text(output([program, "import", "ssh", *BOXES], env))
    return env | {"DPENGINE_CLUSTER": str(folder / "pool.yaml")}


def count_logins() -> int:
    logs = (TESTBED / f"{box}.sshd.log" for box in BOXES)
    return sum(log.read_text().count("Accepted publickey") for log in logs)


def time_starts(program: str, env: dict[str, str]) -> None:
    run = [program, "run", "--gpus", "1"]
    alone = env | {"DPENGINE_CLUSTER": ""}
    cases = [
        ("with no pool, unchecked", [*run, "--no-check", "--", "true"], alone),
        ("on this box, unchecked", [*run, "--no-check", "--", "true"], env),
        ("`ssh n0 true` by itself", ["ssh", "n0", "true"], env),
        ("on another box, unchecked", [*run, "--host", "n[0-1]", "--no-check", "--", "true"], env),
        ("on another box, checked", [*run, "--host", "n[0-1]", "--", "true"], env),
    ]
    rows = []
    for name, command, variables in cases:
        before = count_logins()
        timing = measure(command, runs=RUNS, env=variables)
        logins = round((count_logins() - before) / (RUNS + 1))
        rows.append([name, timing.wall_ms, timing.cpu_ms, logins])
    print_table("Running `true` on a pool of 3", ["Start", "Wall ms", "CPU ms", "Logins"], rows)


def await_text(path: Path) -> str:
    while not (path.exists() and path.read_text().endswith("\n")):
        time.sleep(0.02)
    return path.read_text()


def cpu_ms(processes: list[subprocess.Popen[str]]) -> float:
    return sum(int(Path(f"/proc/{p.pid}/schedstat").read_text().split()[0]) for p in processes) / 1e6


def time_handover(program: str, env: dict[str, str], folder: Path, count: int) -> list[object]:
    """A user on n0 ends a run there, and the first of those who wait on `login` takes its GPUs."""
    take = ["run", "--gpus", "4", "--no-check", "--wait"]
    gate, started = folder / f"gate{count}", folder / f"started{count}"
    os.mkfifo(gate)
    hold = f"echo >{started}; read line <{gate}; date +%s%N"
    holder = f"DPENGINE_DB={folder}/other.db {program} {' '.join(take)} -- sh -c '{hold}'"
    holding = subprocess.Popen(
        ["on", "n0", holder], text=True, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
    )
    await_text(started)
    before = count_logins()
    waiters = []
    for _ in range(count):
        waiter = subprocess.Popen(
            [program, *take, "--host", "n0", "--", "sh", "-c", "date +%s%N; exec sleep 600"],
            env=os.environ | env,
            text=True,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL if waiters else subprocess.PIPE,
            stderr=subprocess.PIPE,
        )
        assert waiter.stderr and "waiting for room" in waiter.stderr.readline()
        if waiters:
            waiter.stderr.close()
        waiters.append(waiter)
    time.sleep(3)
    used = cpu_ms(waiters)
    time.sleep(5)
    idle, logins = (cpu_ms(waiters) - used) / 5, count_logins() - before
    gate.write_text("\n")
    ended = int(holding.communicate()[0])
    assert waiters[0].stdout
    delay = (int(waiters[0].stdout.readline()) - ended) / 1e6
    for waiter in reversed(waiters):
        waiter.terminate()
        waiter.wait()
    gate.unlink()
    started.unlink()
    return [count, delay, logins, idle]


def main() -> None:
    program, most = sys.argv[1], int(sys.argv[2]) if len(sys.argv) > 2 else 1000
    with scratch(program) as folder:
        env = give_boxes_gpus(program, folder)
        time_starts(program, env)
        print_table(
            "From the end of a task on another box to the start of the next there, unchecked",
            ["Waiting", "Wall ms", "Logins while waiting", "CPU ms a second while waiting"],
            [time_handover(program, env, folder, count) for count in (1, most)],
        )


if __name__ == "__main__":
    main()
