"""What needs root or much time: real users and containers on one machine, and stubborn tasks."""

import shutil
import signal
import time

from harness import DPENGINE, Interop

BOX = "hosts: [{names: localhost, gpus: {count: 4}}]"
HOLD = "echo $CUDA_VISIBLE_DEVICES; until [ -e end ]; do sleep 0.1; done"
CLOSE_ALL = 'for fd in /proc/$$/fd/*; do [ ${fd##*/} -lt 3 ] || eval "exec ${fd##*/}>&-"; done; '


class Machine(Interop):
    def setUp(self):
        super().setUp()
        self.folder.chmod(0o1777)
        (self.folder / "box.yaml").write_text(BOX)
        shutil.copy(DPENGINE, self.folder)

    def run_as(self, user, gpus, *rest, prefix=()):
        become = ["setpriv", f"--reuid={user}", f"--regid={user}", "--clear-groups"]
        options = [f"--db={user}.db", "--cluster=box.yaml", "--no-check", f"--gpus={gpus}"]
        return self.start(*prefix, *become, "./dpengine", "run", *options, *rest, umask=0o077)

    def end(self):
        (self.folder / "end").touch()

    def test_four_users_with_private_stores_get_four_gpus(self):
        runs = [self.run_as(5000 + user, 1, "--", "sh", "-c", HOLD) for user in range(4)]
        self.assertEqual(sorted(int(run.stdout.readline()) for run in runs), [0, 1, 2, 3])
        self.finish(self.run_as(5004, 1, "--", "true"), 125)
        self.end()
        for run in runs:
            self.finish(run)

    def test_another_users_orphan_keeps_its_gpus_and_then_frees_them(self):
        run = self.run_as(5000, 4, "--", "setsid", "bash", "-c", CLOSE_ALL + HOLD)
        run.stdout.readline()
        run.kill()
        self.finish(self.run_as(5001, 1, "--", "true"), 125)
        self.end()
        self.finish(run, -signal.SIGKILL)
        self.finish(self.run_as(5001, 4, "--wait=1m", "--", "true"))

    def test_containers_that_share_dev_shm_see_each_others_leases(self):
        container = ["unshare", "--pid", "--fork", "--mount-proc"]
        run = self.run_as(5000, 4, "--", "sh", "-c", HOLD, prefix=container)
        run.stdout.readline()
        for user in 5000, 5001:
            self.finish(self.run_as(user, 1, "--", "true", prefix=container), 125)
        self.end()
        self.finish(run)

    def test_a_task_that_ignores_sigterm_is_killed(self):
        stubborn = "trap '' TERM; setsid sleep 600 & touch up; sleep 600"
        failing = "until [ -e up ]; do sleep 0.1; done; exit 4"
        self.request({"name": "a", "command": stubborn}, {"name": "b", "command": failing})
        self.call(DPENGINE, "run", "job.yaml", status=4)

    def test_ctrl_z_stops_every_task_and_fg_continues_them(self):
        self.request({"name": "w", "tasks": 2, "command": "echo $$; exec sleep 600"})
        run = self.start(DPENGINE, "run", "job.yaml", process_group=0)
        pids = [run.pid] + [int(run.stdout.readline().split()[1]) for _ in range(2)]
        for sent, state in (signal.SIGTSTP, "T"), (signal.SIGCONT, "S"):
            run.send_signal(sent)
            deadline = time.monotonic() + 60
            while set(self.call("ps", "-o", "s=", *pids).split()) != {state}:
                self.assertLess(time.monotonic(), deadline)
        run.terminate()
        self.finish(run, 128 + signal.SIGTERM)
