"""Times `gpus` on one box beside gpustat, and on a pool of ten beside ssh itself.

Usage: gpus.py PROGRAM STANDIN, inside tests/interop/testbed with ten hosts.
"""

import fcntl
import json
import multiprocessing
import os
import select
import statistics
import struct
import subprocess
import sys
import time
from collections import deque
from multiprocessing.sharedctypes import Synchronized
from pathlib import Path

from measure import Command, measure, output, print_table

TESTBED = Path(os.environ["TESTBED"])
HOSTS = [f"n{number}" for number in range(10)]
SLOWEST = HOSTS[-1]
ROUND_TRIPS_MS = (0, 20, 100)
ROUNDS = 5
WATCH_SECONDS = 5
SHARING = "ControlMaster auto\nControlPath ~/.ssh/%h.socket\nControlPersist 600\n"


def present_gpus(standin: str, host: str, number: int) -> dict[str, str]:
    """Eight GPUs, of which four are at work."""
    lines = [f"host {number}", "gpus 8 81559 switch NVIDIA H100 80GB HBM3"]
    for gpu in range(4):
        lines += [f"process {gpu} {os.getpid()} 60000 compute", f"gpu {gpu} busy 90"]
    machine = TESTBED / f"{host}.machine"
    machine.write_text("\n".join(lines) + "\n")
    driver = {"LD_LIBRARY_PATH": standin, "STANDIN_MACHINE": str(machine)}
    (TESTBED / f"{host}.env").write_text("".join(f"export {n}={v}\n" for n, v in driver.items()))
    return driver


def open_tap(name: str) -> int:
    set_interface, tap_without_header = 0x400454CA, 0x1002
    tap = os.open("/dev/net/tun", os.O_RDWR)
    fcntl.ioctl(tap, set_interface, struct.pack("16sH", name.encode(), tap_without_header))
    return tap


def carry_frames(ends: tuple[int, int], round_trip_ms: "Synchronized[int]") -> None:
    """A cable that takes its time. Not every kernel has netem."""
    travelling: deque[tuple[float, int, bytes]] = deque()
    while True:
        wait = max(travelling[0][0] - time.monotonic(), 0) if travelling else None
        for end in select.select(ends, [], [], wait)[0]:
            due = time.monotonic() + round_trip_ms.value / 2000
            travelling.append((due, sum(ends) - end, os.read(end, 65536)))
        while travelling and travelling[0][0] <= time.monotonic():
            os.write(*travelling.popleft()[1:])


def lay_slow_cable() -> "Synchronized[int]":
    ends = open_tap("near"), open_tap("far")
    pid = (TESTBED / f"{SLOWEST}.pid").read_text().strip()
    output(["sh", "-ec", f"ip link set near master eth0 up; ip link set far netns {pid}"])
    rewire = "ip link delete eth0 && ip address add 192.0.2.19/24 dev far && ip link set far up"
    output(["on", SLOWEST, rewire])
    round_trip_ms = multiprocessing.Value("i", 0)
    multiprocessing.Process(target=carry_frames, args=(ends, round_trip_ms), daemon=True).start()
    return round_trip_ms


def cost_of_tree(pid: int) -> tuple[float, float]:
    """The CPU milliseconds and resident MiB of a process and those below it."""
    cpu = int(Path(f"/proc/{pid}/schedstat").read_text().split()[0]) / 1e6
    memory = int(Path(f"/proc/{pid}/statm").read_text().split()[1]) / 256
    for child in Path(f"/proc/{pid}/task/{pid}/children").read_text().split():
        child_cpu, child_memory = cost_of_tree(int(child))
        cpu, memory = cpu + child_cpu, memory + child_memory
    return cpu, memory


def watching(command: Command, env: dict[str, str]) -> list[float]:
    """CPU milliseconds for each refresh, and MiB, of a command that refreshes every second."""
    with subprocess.Popen(command, env=os.environ | env, stdout=subprocess.DEVNULL) as watch:
        time.sleep(3)
        before, _ = cost_of_tree(watch.pid)
        time.sleep(WATCH_SECONDS)
        after, memory = cost_of_tree(watch.pid)
        watch.terminate()
    return [(after - before) / WATCH_SECONDS, memory]


def in_turns(commands: list[Command], env: dict[str, str]) -> list[float]:
    """Median milliseconds of each. They take turns, so that other work slows all alike."""
    times: list[list[float]] = [[] for _ in commands]
    for _ in range(1 + ROUNDS):
        for command, own in zip(commands, times, strict=True):
            began = time.perf_counter()
            output(command, env)
            own.append(1000 * (time.perf_counter() - began))
    return [statistics.median(own[1:]) for own in times]


def one_box(program: str, env: dict[str, str]) -> None:
    gpustat = Path(sys.executable).with_name("gpustat")
    tools: list[tuple[str, Command, str]] = [
        ("dpengine gpus", [program, "gpus"], "--watch=1s"),
        ("gpustat", [gpustat, "--show-cmd", "--show-user"], "--interval=1"),
    ]
    rows = [
        [name, measure(command, env=env, runs=ROUNDS).wall_ms, *watching([*command, watch], env)]
        for name, command, watch in tools
    ]
    header = ["Command", "Once, ms", "Watching, CPU ms a refresh", "Watching, MiB"]
    print_table("One box of 8 GPUs, on the stand-in driver", header, rows)


def pool(program: str, env: dict[str, str]) -> None:
    # It changes Ethernet addresses, so it comes before any host has learnt one.
    cable = lay_slow_cable()
    answers = json.loads(output([program, "gpus", "-o", "json"], env))
    if [row["utilisation"] for row in answers] != ([90] * 4 + [0] * 4) * len(HOSTS):
        raise RuntimeError(f"not every box answered: {answers}")
    all_at_once = ["sh", "-c", " ".join(f"ssh {host} true &" for host in HOSTS) + " wait"]
    commands: list[Command] = [["ssh", SLOWEST, "true"], all_at_once, [program, "gpus"]]
    rows = []
    for connections, settings in (("fresh", ""), ("shared", SHARING)):
        (TESTBED / "home/root/.ssh/config").write_text(settings)
        for cable.value in ROUND_TRIPS_MS:
            one, ten, ours = in_turns(commands, env)
            rows.append([connections, cable.value, one, ten, ours, ours / one, ours / ten])
    header = ["Connections", "Slowest link, ms", "One ssh, ms", "Ten at once, ms", "gpus, ms"]
    print_table("A pool of 10 boxes", [*header, "÷ one (target 1.5)", "÷ ten"], rows)
    (TESTBED / "home/root/.ssh/config").unlink()
    cable.value = 0
    cpu, _ = watching([program, "gpus", "--watch=1s"], env)
    print(f"\nWatching it takes {cpu:.1f} ms of this machine's CPU a refresh, with its ten ssh.")


def main() -> None:
    program, standin = sys.argv[1:]
    store = {"DPENGINE_DB": str(TESTBED / "store.db"), "TERM": "xterm"}
    for number, host in enumerate(HOSTS):
        present_gpus(standin, host, number)
    one_box(program, store | present_gpus(standin, "login", len(HOSTS)))
    cluster = TESTBED / "pool.yaml"
    cluster.write_text("hosts: [{names: 'n[0-9]', gpus: {count: 8}}]\n")
    pool(program, store | {"DPENGINE_CLUSTER": str(cluster)})


if __name__ == "__main__":
    main()
