"""Times `import ssh`, and a task's streams on another box, each beside ssh itself.

Usage: ssh.py PROGRAM, inside tests/interop/testbed with ten hosts.
"""

import os
import sys
from pathlib import Path

from measure import measure, output, print_table, scratch

TESTBED = Path(os.environ["TESTBED"])
HOSTS = [f"n{number}" for number in range(10)]
STREAM_BYTES = 100_000_000


def give_hosts_gpus(program: str) -> None:
    for number, host in enumerate(HOSTS):
        machine = TESTBED / f"{host}.machine"
        machine.write_text(f"host {number}\ngpus 8 81559 switch NVIDIA H100 80GB HBM3\n")
        (TESTBED / f"{host}.env").write_text(
            f"export LD_LIBRARY_PATH={Path(program).parent}/tests/standin STANDIN_MACHINE={machine}"
        )


def main() -> None:
    program = sys.argv[1]
    give_hosts_gpus(program)
    with scratch(program) as folder:
        pool, data = folder / "pool.yaml", TESTBED / "data"
        import_hosts = f"{program} import ssh {' '.join(HOSTS)}"
        pool.write_text(output(import_hosts.split()))
        data.write_bytes(os.urandom(STREAM_BYTES))
        env = {"DPENGINE_DB": str(folder / "store.db"), "DPENGINE_CLUSTER": str(pool)}
        run = f"{program} run --gpus 1 --host n0 --no-check --"
        log_in_to_all = " ".join(f"ssh {host} true &" for host in HOSTS) + " wait"
        feed, drain = f"cat {data} | {{}} cmp - {data}", f"{{}} cat {data} | cmp - {data}"
        cases = [
            ("`import ssh` of 10 hosts with 8 GPUs each", import_hosts, log_in_to_all),
            ("100 MB into a task's input", feed.format(run), feed.format("ssh n0")),
            ("100 MB out of its output", drain.format(run), drain.format("ssh n0")),
        ]
        rows = [
            [name, *(measure(["sh", "-c", line], runs=3, env=env).wall_ms for line in lines)]
            for name, *lines in cases
        ]
        print_table("Through a real sshd", ["Work", "dpengine, ms", "ssh alone, ms"], rows)


if __name__ == "__main__":
    main()
