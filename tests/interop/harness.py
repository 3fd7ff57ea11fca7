"""What the tests with real peers share. They run inside `testbed`."""

import json
import os
import shlex
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

import yaml

HERE = Path(__file__).parent
BUILD = Path(os.environ["TEST_BUILD"])
TESTBED = Path(os.environ["TESTBED"])
DPENGINE = str(BUILD / "dpengine")
PYTHON = sys.executable
PEERS = Path(sys.prefix).parent
HOSTS = ["n0", "n1", "n2", "n3"]
OPEN_MPI = {4: Path("/usr/bin"), 5: PEERS / "openmpi5/bin"}
CPU_HOSTS = {"hosts": [{"names": "n[0-3]", "gpus": {"count": 0}}]}
GPU_HOSTS = {"hosts": [{"names": "n[0-3]", "gpus": {"count": 4}}]}

# Prints what a rank needs to know, as a line of JSON.
REPORT = [
    "sh",
    "-c",
    r'echo "{\"rank\": $RANK, \"host\": \"$(hostname)\", \"gpus\": \"$CUDA_VISIBLE_DEVICES\"}"',
]

# The frameworks would otherwise ask cloud metadata services what machine this is.
STAY_LOCAL = {"NO_GCE_CHECK": "true", "TPU_SKIP_MDS_QUERY": "1", "JAX_PLATFORMS": "cpu"}


def records(output):
    """The JSON objects that ranks printed, in rank order, without dpengine's labels."""
    lines = (line[line.index("{") :] for line in output.splitlines() if '{"rank"' in line)
    return sorted(map(json.loads, lines), key=lambda record: record["rank"])


class Interop(unittest.TestCase):
    """A test with a folder and a store of its own."""

    maxDiff = None

    def setUp(self):
        self.folder = Path(tempfile.mkdtemp(dir=TESTBED))
        self.env = {
            "HOME": str(self.folder),
            "SLURM_CONF": os.environ["SLURM_CONF"],
            "DPENGINE_DB": str(self.folder / "store.db"),
            "DPENGINE_CLAIMS_DIR": "/dev/shm",  # each host has its own
            "OMPI_ALLOW_RUN_AS_ROOT": "1",
            "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
            "OMPI_MCA_plm_rsh_agent": str(HERE / "on"),
            "PRTE_MCA_plm_ssh_agent": str(HERE / "on"),
            "PYTHONDONTWRITEBYTECODE": "1",
            **STAY_LOCAL,
        }
        self.use_open_mpi(4)
        self.clear_hosts()

    def clear_hosts(self):
        """Markers and the users' own stores outlast a test, and would bind the next."""
        remove = "find /dev/shm /var/tmp -maxdepth 1 -name '*dpengine*' -exec rm -rf {} +"
        self.call("sh", "-c", f"{remove}; rm -rf {TESTBED}/bin/* {TESTBED}/home/*/.local/state")
        for host in HOSTS:
            self.call("on", host, remove)

    def use_open_mpi(self, version):
        folders = [OPEN_MPI[version], BUILD, Path(PYTHON).parent, HERE, "/usr/bin", "/bin"]
        self.env["PATH"] = ":".join(map(str, folders))

    def give_hosts_gpus(self, gpus="4 81920 pairs NVIDIA A100 80GB PCIe"):
        """Each host gets the stand-in driver, with GPUs of its own."""
        driver = {
            "LD_LIBRARY_PATH": f"{BUILD}/tests/standin",
            "STANDIN_MACHINE": "/dev/shm/machine",
        }
        self.env |= driver
        for number, host in enumerate(HOSTS):
            machine = f"host {number}\ngpus {gpus}"
            self.call("on", host, f"echo '{machine}' >/dev/shm/machine")
            variables = TESTBED / f"{host}.env"
            variables.write_text("".join(f"export {name}={driver[name]}\n" for name in driver))
            self.addCleanup(variables.unlink)

    def start(self, *command, **options):
        return subprocess.Popen(
            [str(word) for word in command],
            cwd=self.folder,
            env=self.env,
            text=True,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            **options,
        )

    def on_host(self, host, *command):
        variables = [f"{name}={value}" for name, value in self.env.items()]
        words = shlex.join(["env", *variables, *command])
        return self.start("on", host, f"cd {self.folder} && {words}")

    def finish(self, process, status=0):
        """Its output. Its errors are kept in `self.errors`."""
        try:
            output, self.errors = process.communicate(timeout=240)
        finally:
            process.kill()
        self.assertEqual(process.returncode, status, f"{process.args}\n{output}{self.errors}")
        return output

    def call(self, *command, status=0):
        return self.finish(self.start(*command), status)

    def request(self, *jobs, **keys):
        request = {"name": "job", "jobs": list(jobs), **keys}
        (self.folder / "job.yaml").write_text(yaml.safe_dump(request))

    def export(self, kind, name, *options):
        text = self.call(DPENGINE, "export", "job", "--to", kind, *options)
        (self.folder / name).write_text(text)
        return text

    def planned(self):
        """What REPORT should print for each task of the newest placement."""
        tasks = json.loads(self.call(DPENGINE, "export", "job", "--to", "env", "-o", "json"))
        return [
            {
                "rank": task["task"],
                "host": task["host"],
                "gpus": task["env"]["CUDA_VISIBLE_DEVICES"],
            }
            for task in tasks
        ]

    def assignments(self):
        return json.loads(self.call(DPENGINE, "show", "job", "-o", "json"))["assignments"]
