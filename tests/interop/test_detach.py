"""Detached runs, with real terminals, logins, users and tmux, on one store that all hosts share."""

import os
import re
import shutil
import signal
import time
from pathlib import Path

import outages
from harness import BUILD, DPENGINE, HOSTS, TESTBED, Interop
from terminal import PROMPT, Terminal

USER, OTHER = "user4", "user5"
HOLD = (
    "echo $PPID >leader; echo got $CUDA_VISIBLE_DEVICES. $$; until [ -e end ]; do sleep 0.05; done"
)
TRAINER = """
import os, time
print("step 1")
while not os.path.exists("end"):
    time.sleep(0.05)
print("step 2")
raise SystemExit(3)
"""


def is_alive(pid):
    status = Path(f"/proc/{pid}/status")
    return status.exists() and "\nState:\tZ" not in status.read_text()


class Detach(Interop):
    def setUp(self):
        super().setUp()
        self.folder.chmod(0o777)
        shutil.copy(DPENGINE, self.folder)
        shutil.copytree(BUILD / "tests/standin", self.folder / "driver", symlinks=True)
        (self.folder / "hold").write_text(HOLD)
        self.program = str(self.folder / "dpengine")
        for number, host in enumerate(["login", *HOSTS]):
            (self.folder / host).write_text(f"host {number}\ngpus 2 81920 none NVIDIA A100\n")
            variables = TESTBED / f"{host}.env"
            variables.write_text(
                f"cd {self.folder}; umask 0; export PATH={self.folder}:$PATH "
                f"LD_LIBRARY_PATH={self.folder}/driver STANDIN_MACHINE={self.folder}/{host} "
                f"DPENGINE_SITE={self.folder} XDG_STATE_HOME=/var/tmp/$USER "
                f"TMUX_TMPDIR={self.folder} SCREENDIR={self.folder}/screen\n"
            )
            self.addCleanup(variables.unlink)
        self.addCleanup(self.clean_up)

    def clean_up(self):
        self.start_shell("dpengine cancel run; tmux kill-server; screen -X quit").communicate()

    def start_shell(self, script, user=USER):
        return self.start("as-user", user, "bash", "--norc", "-c", script)

    def shell(self, script, status=0, user=USER):
        return self.finish(self.start_shell(script, user), status)

    def terminal(self):
        prompt = ["env", f"PS1={PROMPT}", "TERM=xterm"]
        return Terminal(["as-user", USER, *prompt], self.folder, self.env)

    def await_true(self, condition):
        deadline = time.monotonic() + 60
        while not condition():
            self.assertLess(time.monotonic(), deadline)
            time.sleep(0.05)

    def await_task(self, run):
        """Its pid."""
        self.await_true(lambda: "got" in self.shell(f"dpengine logs {run}"))
        return int(re.search(r"got .* (\d+)", self.shell(f"dpengine logs {run}"))[1])

    def make_distant(self, host):
        """The testbed's hosts share one kernel, and so could signal each other's processes."""
        boot = "/proc/sys/kernel/random/boot_id"
        (self.folder / "boot").write_text(f"{host}\n")
        self.call("on", host, f"mount --bind {self.folder}/boot {boot}")
        self.addCleanup(self.call, "on", host, f"umount {boot}")

    def end_tasks(self):
        (self.folder / "end").touch()

    def states(self):
        return self.call(
            "sqlite3",
            "-cmd",
            ".timeout 9000",
            "placements.db",
            "SELECT state FROM runs ORDER BY id",
        ).split()

    def test_runs_outlive_their_terminal_and_python_is_followed(self):
        (self.folder / "train.py").write_text(TRAINER)
        terminal = self.terminal()
        for number in (1, 2):
            shown = terminal.call("dpengine run --gpus 2 --detach -- /usr/bin/python3 train.py")
            self.assertEqual(shown.splitlines()[-1], str(number))
        terminal.type("dpengine logs 1 -f\r")
        terminal.expect("step 1")
        terminal.type("\x03")
        terminal.expect(PROMPT)
        terminal.close()

        follower = self.start_shell("dpengine logs 2 -f")
        self.assertIn("waiting for room", follower.stdout.readline())
        self.assertEqual(self.states(), ["running", "waiting"])
        self.end_tasks()
        self.assertIn("step 1\nstep 2\n", self.finish(follower))
        self.shell("dpengine wait 2", status=3)

    def test_ctrl_c_cancels_a_waiting_run_and_cancel_a_suspended_one(self):
        first, second = self.terminal(), self.terminal()
        first.type("dpengine run --gpus 2 -- sh hold\r")
        task = int(first.expect(r"got 0,1\. \d+\r").split()[-1])
        first.type("\x1a")
        first.expect("Stopped")
        second.type("dpengine run --gpus 1 --wait -- true\r")
        self.await_true(lambda: self.states() == ["running", "waiting"])
        second.type("\x03")
        second.expect(PROMPT)
        self.assertEqual(second.call("echo $?"), "130\r\n")
        self.assertEqual(second.call("dpengine cancel run"), "Cancelled run 1 (run).\r\n")
        self.assertFalse(is_alive(task))
        self.assertEqual(self.states(), ["cancelled", "cancelled"])
        first.close()
        second.close()

    def test_a_task_that_ignores_sigterm_is_killed(self):
        self.shell("dpengine run --gpus 1 --detach -- sh -c 'trap \"\" TERM; . ./hold'")
        attended = self.await_task(1)
        self.shell("dpengine run --gpus 1 --detach -- sh -c 'trap \"\" TERM; . ./hold'")
        orphan = self.await_task(2)
        os.kill(int((self.folder / "leader").read_text()), signal.SIGKILL)
        self.shell("dpengine cancel 1 2")
        self.assertFalse(is_alive(attended) or is_alive(orphan))
        self.shell("dpengine run --gpus 2 -- true")

    def test_wait_uses_no_cpu(self):
        self.shell("dpengine run --gpus 1 --detach -- sh hold")
        self.await_task(1)
        waiter = self.start_shell("exec dpengine wait 1")

        def wakes():
            status = Path(f"/proc/{waiter.pid}/status").read_text()
            return status[status.index("voluntary_ctxt_switches") :]

        time.sleep(2)
        before = wakes()
        time.sleep(3)
        self.assertEqual(wakes(), before)
        self.end_tasks()
        self.finish(waiter)

    def test_a_run_that_ssh_started_is_reached_from_another_host(self):
        self.make_distant("n1")
        start = "ssh {} n1 dpengine run --gpus 2 --detach -- sh hold"
        self.assertEqual(self.shell(start.format("")), "1\n")
        self.assertEqual(self.shell(start.format("-tt")).split()[-1], "2")
        self.assertEqual(self.shell(start.format("")), "3\n")
        task = self.await_task(1)  # the log is in n1's own /var/tmp
        follower = self.start_shell("dpengine logs 1 -f")
        waiter = self.start_shell("dpengine wait 1")
        self.shell("dpengine cancel 1 3")
        self.assertFalse(is_alive(task))
        self.finish(waiter, 143)
        self.assertIn("the run is cancelled", self.finish(follower))

        task = self.await_task(2)
        waiter = self.start_shell("dpengine wait 2")
        os.kill(int((self.folder / "leader").read_text()), signal.SIGKILL)
        self.finish(waiter, 125)
        self.assertTrue(is_alive(task))
        self.shell("dpengine cancel 2")
        self.assertFalse(is_alive(task))
        self.assertEqual(self.states(), ["cancelled"] * 3)

    def test_a_host_that_cannot_be_reached_keeps_its_running_run(self):
        self.make_distant("n2")
        for _ in range(2):
            self.shell("ssh n2 dpengine run --gpus 2 --detach -- sh hold")
        task = self.await_task(1)
        outages.set_link("n2", "down")
        try:
            self.assertIn("Cancelled run 2", self.shell("dpengine cancel run", status=1))
        finally:
            outages.set_link("n2", "up")
        self.assertIn(
            f"on n2, type `dpengine cancel --db {self.folder}/placements.db 1`", self.errors
        )
        self.assertTrue(is_alive(task))
        self.end_tasks()
        self.await_true(lambda: self.states() == ["finished", "cancelled"])

    def test_cancel_and_a_time_limit_stop_tasks_on_other_hosts(self):
        cluster = {"launcher": "ssh", "hosts": [{"names": "n[0-1]", "gpus": {"count": 2}}]}
        self.request({"name": "w", "tasks": 2, "devices_per_task": 2}, cluster=cluster, name="run")
        task = "sh -c 'setsid sh hold & . ./hold'"
        for options, stop in [("", "dpengine cancel run && "), ("--time 3s", "")]:
            run = self.shell(f"dpengine run job.yaml --detach {options} -- {task}").strip()
            logs = f"dpengine logs {run}"
            self.await_true(lambda logs=logs: self.shell(logs).count("got") == 4)
            self.shell(f"{stop}dpengine wait {run}", status=143 if stop else 124)
            pids = [line.split()[-1] for line in self.shell(logs).splitlines() if "got" in line]
            self.assertEqual([pid for pid in pids if is_alive(pid)], [])

    def test_a_forced_release_leaves_a_task_on_another_host_its_gpus(self):
        cluster = {"launcher": "ssh", "hosts": [{"names": "n1", "gpus": {"count": 2}}]}
        self.request({"name": "w", "devices_per_task": 2}, cluster=cluster, name="run")
        self.shell("dpengine run job.yaml --detach -- sh hold")
        self.await_task(1)
        self.shell("dpengine release 1 --force")
        for command in ["dpengine run job.yaml", "ssh n1 dpengine run --gpus 1"]:
            self.shell(f"{command} -- true", status=125, user=OTHER)
            self.assertIn(USER, self.errors)
        self.shell("dpengine cancel 1")
        self.shell("dpengine run job.yaml -- true", user=OTHER)

    def test_another_user_can_only_wait(self):
        self.shell("dpengine run --gpus 2 --detach --log-dir out -- sh hold")
        task = self.await_task(1)
        self.await_true(lambda: any(self.folder.glob("out/*/*")))
        self.shell(f"cat {next(self.folder.glob('out/*/*'))}", status=1, user=OTHER)
        for command in ["logs 1", "cancel 1"]:
            self.shell(f"dpengine {command}", status=2, user=OTHER)
            self.assertIn(f"belongs to {USER}", self.errors)
        self.shell(f"ls /var/tmp/{USER}/dpengine/logs", status=2, user=OTHER)
        self.shell("dpengine release 1 --force", user=OTHER)
        for store in ["placements.db", "own.db"]:
            self.shell(f"dpengine run --gpus 1 --db {store} -- true", status=125, user=OTHER)
        self.assertTrue(is_alive(task))
        following = self.shell("dpengine run --gpus 1 --detach -- true", user=OTHER).strip()
        waiter = self.start_shell(f"dpengine wait 1 {following}", user=OTHER)
        self.end_tasks()
        self.finish(waiter)

    def test_a_folder_that_another_user_has_made_gets_no_log(self):
        self.shell(
            f"mkdir -p state/dpengine && ln -s {self.folder} state/dpengine/logs", user=OTHER
        )
        self.shell("XDG_STATE_HOME=$PWD/state dpengine run --gpus 1 --detach -- true", status=125)
        self.assertIn("cannot keep a log", self.errors)

    def test_a_full_disk_fails_no_task(self):
        disk = self.folder / "disk"
        disk.mkdir()
        self.call("mount", "-t", "tmpfs", "-o", "size=64k", "tmpfs", disk)
        self.addCleanup(self.call, "umount", "--lazy", disk)
        script = (
            "set -e; head -c 60000 /dev/zero >disk/filler; seq 99999; "
            "rm disk/filler; sleep 1; echo last"
        )
        self.shell(f"XDG_STATE_HOME={disk} dpengine run --gpus 1 --detach -- sh -c '{script}'")
        self.shell("dpengine wait 1")
        self.assertRegex(
            self.shell("dpengine logs 1"), r"(?s)are missing here: No space.*\nlast\n$"
        )

    def test_tmux_and_screen_are_caught(self):
        self.shell("tmux new -d sleep 600")
        (self.folder / "start").write_text("#!/bin/bash\ntmux new -d sh hold\n")
        (self.folder / "start").chmod(0o755)
        for command in ["tmux new -d sh hold", "screen -dmS train sh hold", "sh -c ./start"]:
            self.shell(f"dpengine run --gpus 1 -- {command}", status=125)
            self.assertIn("--detach", self.errors)
        self.assertEqual(len(self.shell("tmux ls").splitlines()), 1)

        # A program can start a server where no look at the command shows it.
        for name, command in [
            ("tmux", "tmux -L own new -d sh hold"),
            ("screen", "screen -dm sh hold"),
        ]:
            python = f"""/usr/bin/python3 -c 'import os; os.system("{command}")'"""
            run = self.start_shell(f"dpengine run --gpus 2 -- {python}")
            note = next(line for line in run.stderr if line.startswith("note"))
            self.assertRegex(note, f"started a {name} server.*--detach")
            leader = int((self.folder / "leader").read_text())
            self.shell("dpengine cancel run")
            self.finish(run, 143)
            self.assertFalse(is_alive(leader))

    def test_runs_work_inside_tmux_and_a_detached_one_outlives_it(self):
        self.shell("tmux new -d -x 100 bash --norc")
        for option in ["--detach", ""]:
            self.shell(f"tmux send-keys 'dpengine run --gpus 1 {option} -- sh hold' Enter")
        self.await_true(lambda: "got 1." in self.shell("tmux capture-pane -p"))
        self.shell("tmux kill-server")
        self.await_true(lambda: self.states()[1] != "running")
        self.assertTrue(is_alive(self.await_task(1)))
        self.end_tasks()
        self.shell("dpengine wait 1")
