"""A real training loop outlasts faults under each launcher, and only the guilty are blamed."""

import os
import signal
import subprocess
import time

import outages
from harness import DPENGINE, GPU_HOSTS, HERE, PYTHON, Interop, records

ONE_EACH = {"name": "w", "device": "gpu", "max_tasks_per_host": 1}
WAIT = """host=$(hostname); echo $PPID >agent.$host; echo up $host
    until [ -e end ]; do
        [ ! -e reset ] || { echo Connection reset by peer; exit 1; }
        : >beat.$host; sleep 0.2
    done"""
ATTEMPTS = "select outcome, blamed_host, blamed_physical from attempts order by run_id, number"


class Faults:
    """The tests that all launchers pass. Each class says how a run is started."""

    undisturbed = None  # the weights, which are the same for all

    def setUp(self):
        super().setUp()
        self.give_hosts_gpus()

    def attempts(self):
        return self.call("sqlite3", "store.db", ATTEMPTS).split()

    def read_until(self, run, words):
        """The last word of the next line that has these."""
        for line in run.stdout:
            if words in line:
                return line.split()[-1]
        return self.fail(run.stderr.read())

    def harm(self, host, outage):
        self.addCleanup(outages.restore, host)
        outage(host)

    def train(self, *faults, options=()):
        (self.folder / "checkpoint.pt").unlink(missing_ok=True)
        command = [PYTHON, str(HERE / "programs/train.py"), *faults]
        return self.start_run(ONE_EACH | {"tasks": 2, "command": command}, *options)

    def start_waiting(self, *options):
        """A run of three tasks, and the host of one of them that is not the first."""
        run = self.start_run(ONE_EACH | {"tasks": 3, "command": WAIT}, *options)
        return run, max(self.read_until(run, "up ") for _ in range(3))

    def test_the_weights_are_the_same_after_four_faults(self):
        if not Faults.undisturbed:
            Faults.undisturbed = records(self.finish(self.train()))[0]["weights"]
        options = ["--restarts=4", "--spares=1", "--hang-after=25s", r"--progress=^step \d"]
        run = self.train("kill", "gpu", "host", "hang", options=options)
        host = self.read_until(run, "take away")
        self.harm(host, outages.kill)
        ranks = records(self.finish(run))
        self.assertEqual([rank["weights"] for rank in ranks], [Faults.undisturbed] * 2)
        self.assertEqual(ranks[0]["first"], 12)
        self.assertRegex(self.errors, r"task:1 on n\d fell silent first")
        self.assertEqual(self.errors.count("now drained"), 1, self.errors)

        killed, bad_gpu, lost, hung, last = self.attempts()[-5:]
        self.assertEqual([killed, hung, last], ["failed||", "hung||", "finished||"])
        self.assertRegex(bad_gpu, r"failed\|n\d\|\d")
        self.assertEqual(lost, f"host_lost|{host}|")

    def test_a_killed_host_is_blamed_without_restarts(self):
        run, host = self.start_waiting()
        self.harm(host, outages.kill)
        (self.folder / "reset").touch()
        self.finish(run, 125)
        self.assertEqual(self.attempts(), [f"host_lost|{host}|"])

    def test_a_host_is_not_blamed_for_its_agent(self):
        for restarts in 0, 1:
            run, host = self.start_waiting(f"--restarts={restarts}")
            os.kill(int((self.folder / f"agent.{host}").read_text()), signal.SIGKILL)
            if restarts:
                self.assertIn(host, [self.read_until(run, "up ") for _ in range(3)])
                (self.folder / "end").touch()
            self.finish(run, 0 if restarts else 125)
        self.assertEqual(self.attempts(), ["host_lost||", "host_lost||", "finished||"])

    def test_a_stalled_host_is_kept_and_one_that_is_cut_off_is_silenced(self):
        run, host = self.start_waiting("--restarts=1", "--spares=1")
        outages.send(host, signal.SIGSTOP)
        time.sleep(4)
        outages.send(host, signal.SIGCONT)
        time.sleep(3)
        self.assertEqual(self.attempts(), ["||"])

        self.harm(host, self.cut_off)
        self.assertNotIn(host, [self.read_until(run, "up ") for _ in range(3)])
        beat = self.folder / f"beat.{host}"
        beat.unlink()
        time.sleep(1)
        outages.set_link(host, "up")
        time.sleep(3)
        self.assertFalse(beat.exists())
        (self.folder / "end").touch()
        self.finish(run)
        self.assertEqual(self.attempts(), [f"host_lost|{host}|", "finished||"])

    def cut_off(self, host):
        outages.set_link(host, "down")


class OpenMpi4Faults(Faults, Interop):
    version = 4

    def start_run(self, job, *options):
        self.use_open_mpi(self.version)
        self.request(job, cluster=GPU_HOSTS)
        return self.start(DPENGINE, "run", "job.yaml", *options)


class OpenMpi5Faults(OpenMpi4Faults):
    version = 5
    test_the_weights_are_the_same_after_four_faults = None


class SshFaults(Faults, Interop):
    def start_run(self, job, *options):
        self.request(job, cluster=GPU_HOSTS | {"launcher": "ssh"})
        return self.start(DPENGINE, "run", "job.yaml", *options)


class SlurmFaults(Faults, Interop):
    def start_run(self, job, *options):
        self.request(job)
        self.addCleanup(self.call, "scancel", "--user=root")
        allocation = ["salloc", "--quiet", "--no-kill", "-N4", "--gpus-per-node=4"]
        return self.start(*allocation, DPENGINE, "run", "job.yaml", *options)

    def test_the_run_goes_on_when_slurm_marks_a_node_as_down(self):
        run, host = self.start_waiting("--restarts=1", "--spares=1")
        self.addCleanup(outages.restore, host)  # Slurm takes a node back when its daemon starts
        self.call("scontrol", "update", f"nodename={host}", "state=down", "reason=test")
        self.assertNotIn(host, [self.read_until(run, "up ") for _ in range(3)])
        (self.folder / "end").touch()
        self.finish(run)
        self.assertEqual(self.attempts(), [f"host_lost|{host}|", "finished||"])

    def test_scancel_is_no_failure(self):
        self.request(ONE_EACH | {"tasks": 3, "command": WAIT})
        for restarts in 0, 2:
            for beat in self.folder.glob("beat.*"):
                beat.unlink()
            script = f"exec dpengine run job.yaml --restarts={restarts}"
            job = self.start("sbatch", "--wait", "-N3", "--gpus-per-node=1", "--wrap", script)
            while len(list(self.folder.glob("beat.*"))) < 3:
                self.assertRaises(subprocess.TimeoutExpired, job.wait, 0.1)
            self.call("scancel", "--user=root")
            job.communicate(timeout=240)
            while self.call("squeue", "--noheader"):
                time.sleep(0.2)
        self.assertEqual(self.attempts(), ["cancelled||"] * 2)
        failed = "select count(first_failed_task) from placements"
        self.assertEqual(self.call("sqlite3", "store.db", failed), "0\n")
