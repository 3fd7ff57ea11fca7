"""What can happen to one of the testbed's hosts."""

import contextlib
import os
import shutil
import signal
import subprocess
from pathlib import Path

TESTBED = Path(os.environ["TESTBED"])


def processes(host):
    """All that run there, apart from the one that keeps its namespaces."""
    keeper = int((TESTBED / f"{host}.pid").read_text())
    network = os.readlink(f"/proc/{keeper}/ns/net")
    found = []
    for folder in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            if os.readlink(folder / "ns/net") == network and int(folder.name) != keeper:
                found.append(int(folder.name))
    return found


def send(host, number):
    for pid in processes(host):
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, number)


def set_link(host, state):
    subprocess.run(
        [shutil.which("ip") or "/sbin/ip", "link", "set", f"to-{host}", state], check=True
    )


def kill(host):
    """Its peers see their connections close, and it lets nobody in again."""
    (TESTBED / f"{host}.env").write_text("echo 'ssh: Connection refused' >&2; exit 255\n")
    send(host, signal.SIGSTOP)
    send(host, signal.SIGKILL)


def power_off(host):
    """Its peers see nothing at all."""
    set_link(host, "down")
    kill(host)


def restore(host):
    kill(host)
    (TESTBED / f"{host}.env").write_text("")
    set_link(host, "up")
    slurmd = shutil.which("slurmd") or "/usr/sbin/slurmd"
    command = f"SLURM_CONF={os.environ['SLURM_CONF']} {slurmd} -N {host}; sh {TESTBED}/start-sshd"
    subprocess.run([Path(__file__).parent / "on", host, command], check=True)
