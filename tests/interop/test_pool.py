"""Three boxes as one pool, with real sshd and real Unix users who log in to different boxes."""

import json
import os
import shutil
import signal
import time

from harness import BUILD, DPENGINE, TESTBED, Interop

BOXES = ["n0", "n1", "n2"]
GPUS = 2
BIN = TESTBED / "bin"
# With one between them, the boxes would judge each other's runs by their processes.
BOOT_ID = "/proc/sys/kernel/random/boot_id"

# Locks both halves of its GPUs, or with HALF either one, in a way that dpengine knows nothing of.
# It logs its start, and ends after $2 seconds, or else when the file end-$1 exists.
TASK = r"""#!/bin/bash
take() { exec {half}<"/dev/shm/half-$1" && flock -n $half; }
for gpu in ${CUDA_VISIBLE_DEVICES//,/ }; do
    if [ -n "$HALF" ]; then take $gpu-a || take $gpu-b; else take $gpu-a && take $gpu-b; fi ||
        { echo "$1 $HOSTNAME:$gpu" >>double-booked; exit 1; }
done
echo "$1 $HOSTNAME:$CUDA_VISIBLE_DEVICES" >>starts
if [ -n "$2" ]; then sleep "$2"; else until [ -e "end-$1" ]; do sleep 0.05; done; fi
"""


class Pool(Interop):
    """Each user has a store of their own, in a home folder that the boxes share."""

    def setUp(self):
        super().setUp()
        self.folder.chmod(0o777)
        for name in ("starts", "double-booked"):
            (self.folder / name).touch()
            (self.folder / name).chmod(0o666)
        shutil.copy(DPENGINE, BIN)
        shutil.copytree(BUILD / "tests/standin", BIN / "standin", symlinks=True)
        (BIN / "task").write_text(TASK)
        (BIN / "task").chmod(0o755)
        for number, box in enumerate(BOXES):
            machine = f"host {number}\ngpus {GPUS} 81920 none NVIDIA A100 80GB PCIe"
            self.call("on", box, f"echo '{machine}' >/dev/shm/machine; chmod 644 /dev/shm/machine")
            halves = (f"/dev/shm/half-{gpu}-{half}" for gpu in range(GPUS) for half in "ab")
            self.call("on", box, "touch", *halves)
            self.call("on", box, f"hostname >/dev/shm/boot; mount --bind /dev/shm/boot {BOOT_ID}")
            (TESTBED / f"{box}.env").write_text(
                f"export LD_LIBRARY_PATH={BIN}/standin STANDIN_MACHINE=/dev/shm/machine "
                f"DPENGINE_CLUSTER={self.folder}/pool.yaml {self.settings(box)}\n"
            )
            self.addCleanup(self.clean, box)
        self.processes = []
        (self.folder / "pool.yaml").write_text(self.describe_pool())

    def describe_pool(self):
        return self.finish(self.type(0, "n0", "dpengine import ssh n[0-2]"))

    def settings(self, box):
        return f"DPENGINE_HOST_TIMEOUT=60s XDG_STATE_HOME={self.folder}/$(id -un)"

    def clean(self, box):
        for process in self.processes:
            process.kill()
            process.communicate()
        (TESTBED / f"{box}.env").unlink()
        self.call("on", box, "umount", BOOT_ID)
        self.call("on", box, "rm /dev/shm/half-*")

    def type(self, user, box, line):
        """What that user types after logging in to that box."""
        script = f"cd {self.folder}; . {TESTBED}/{box}.env; exec {line}"
        (self.folder / f"line{len(self.processes)}").write_text(script)
        process = self.start(
            "on", box, f"as-user user{user} bash {self.folder}/line{len(self.processes)}"
        )
        self.processes.append(process)
        return process

    def run_task(self, user, box, name, gpus=1, seconds="", options="--wait"):
        line = f"dpengine run --gpus {gpus} --name {name} {options} -- task {name} {seconds}"
        return self.type(user, box, line)

    def starts(self):
        return dict(line.split() for line in (self.folder / "starts").read_text().splitlines())

    def until(self, condition):
        deadline = time.monotonic() + 120
        while not condition():
            self.assertLess(time.monotonic(), deadline, self.starts())
            time.sleep(0.05)

    def occupy(self, user, box, name, gpus=GPUS):
        process = self.run_task(user, box, name, gpus, options="--host localhost --no-check")
        self.until(lambda: name in self.starts())
        return process

    def end(self, name, process):
        (self.folder / f"end-{name}").touch()
        self.finish(process)

    def queue_on(self, box):
        """The names of the runs that have a place in that box's queue."""
        texts = self.call("on", box, "find /dev/shm -name 'dpengine*' -type f -exec awk 1 {} +")
        leases = [json.JSONDecoder().raw_decode(line)[0] for line in texts.splitlines() if line]
        return sorted(lease["name"] for lease in leases if lease.get("waiting"))

    def kill(self, user, command):
        """Kills that user's process whose command line starts so."""
        for line in self.call("ps", "-u", f"user{user}", "-o", "pid=,args=").splitlines():
            pid, words = line.split(maxsplit=1)
            if words.startswith(f"{command} "):
                return os.kill(int(pid), signal.SIGKILL)
        self.fail(f"user{user} runs no {command}")

    def count_logins(self):
        logs = (TESTBED / f"{box}.sshd.log" for box in BOXES)
        return sum(log.read_text().count("Accepted publickey") for log in logs)

    def assert_no_gpu_was_booked_twice(self):
        self.assertEqual((self.folder / "double-booked").read_text(), "")

    def test_pool_users_race_from_all_three_boxes(self):
        runs = [
            self.run_task(user, BOXES[user % 3], f"u{user}-{n}", 1 + (user + n) % 2, 0.5, options)
            for n, options in enumerate(["--wait", "--wait --no-check", "--wait --no-check"])
            for user in range(6)
        ]
        for process in runs:
            self.finish(process)
        self.assert_no_gpu_was_booked_twice()
        starts = self.starts()
        self.assertEqual(len(starts), len(runs))
        self.assertEqual({where.split(":")[0] for where in starts.values()}, set(BOXES))

    def test_pool_every_kind_of_run_races_while_leaders_and_logins_are_killed(self):
        """Tasks that outlive their leader or their login must still keep their GPUs."""
        self.request({"name": "j", "tasks": 2, "max_tasks_per_host": 1})
        (self.folder / "lines").write_text("".join(f"task line{n} 0.3\n" for n in range(6)))
        stubborn = "sh -c 'trap \"\" HUP TERM; exec task {} 3'"
        killed = {}
        for user, box, name in ((7, "n1", "leader"), (8, "n2", "login")):
            line = f"dpengine run --gpus 1 --host n0 --no-check -- {stubborn.format(name)}"
            killed[name] = self.type(user, box, line)
        self.until(lambda: len(self.starts()) == len(killed))
        one = "dpengine run --gpus 1 --no-check --wait"
        lines = [
            *(f"{one} --share 0.5 --env HALF=1 -- task half{n} 1" for n in range(4)),
            *(f"{one} -- task whole{n} 0.5" for n in range(2)),
            f"{one} --each lines",
            "dpengine run job.yaml --wait -- task spans 0.5",
            f"sh -c 'dpengine wait $({one} --detach -- task detached 0.5)'",
            "sh -c 'until dpengine plan --gpus 1 --name held --host n2 >held; do sleep 0.2; done; "
            'ssh n2 "cd $PWD; CUDA_VISIBLE_DEVICES=$(dpengine show held -o csv | '
            "tail -1 | cut -d, -f8) task held 1\" && dpengine release held'",
        ]
        runs = [self.type(n % 7, BOXES[n % 3], line) for n, line in enumerate(lines)]
        self.kill(7, "dpengine run")
        self.kill(8, "ssh")
        for process in runs:
            self.finish(process)
        self.assert_no_gpu_was_booked_twice()
        self.assertEqual(len(self.starts()), len(killed) + len(lines) + 5)

    def test_pool_runs_that_do_not_wait_fill_every_gpu_and_no_more(self):
        runs = [self.run_task(n, "n0", f"r{n}", options="--no-check") for n in range(8)]
        self.until(lambda: len(self.starts()) + sum(p.poll() is not None for p in runs) == 8)
        self.assertEqual(len(set(self.starts().values())), 3 * GPUS)
        for n, process in enumerate(runs):
            (self.folder / f"end-r{n}").touch()
            self.finish(process, 0 if f"r{n}" in self.starts() else 125)
        self.assert_no_gpu_was_booked_twice()

    def test_pool_held_plan_and_drain_bind_the_other_box(self):
        self.request({"name": "j", "hosts": "n1"})
        self.finish(self.type(1, "n0", "dpengine plan job.yaml"))
        self.finish(self.type(1, "n0", "dpengine drain n1:1 --reason fan"))
        self.finish(self.run_task(2, "n1", "a", seconds=0, options="--host localhost"), 125)
        self.assertIn("holds 1 more", self.errors)
        status = self.finish(self.type(3, "n2", "dpengine status"))
        self.assertRegex(status, r"job +user1 +held +1 +n1:0")
        self.assertRegex(status, r"user1 +drained +n1:1 .* fan")

        waiter = self.run_task(2, "n1", "b", 2, 0, "--wait --host localhost")
        self.until(lambda: self.queue_on("n1") == ["b"])
        self.finish(self.type(3, "n2", "dpengine resume n1:1"))
        self.finish(self.type(3, "n2", "dpengine release user1/job"), 2)
        self.finish(self.type(3, "n2", "dpengine release user1/job --force"))
        self.finish(waiter)
        self.assertEqual(self.finish(self.type(1, "n0", "dpengine status")), "Nothing is held.\n")


class PoolWithOneStore(Pool):
    """Everyone uses one store, as on NFS. The cluster file was typed, and has no UUIDs."""

    def describe_pool(self):
        return f'hosts: [{{names: "n[0-2]", gpus: {{count: {GPUS}}}}}]'

    def settings(self, box):
        site = self.folder / "site"
        site.mkdir(exist_ok=True)
        site.chmod(0o777)
        return f"DPENGINE_HOST_TIMEOUT=60s DPENGINE_SITE={site}"


class PoolWithAStoreOnEachBox(Pool):
    """The three stores have one path, /var/lib/dpengine/placements.db."""

    def settings(self, box):
        self.call("on", box, "rm -rf /var/lib/dpengine; mkdir -m 777 /var/lib/dpengine")
        self.addCleanup(self.call, "on", box, "rm -rf /var/lib/dpengine")
        return "DPENGINE_HOST_TIMEOUT=60s"

    def test_pool_a_run_that_fits_here_logs_in_nowhere(self):
        before = self.count_logins()
        self.finish(self.run_task(1, "n1", "a", seconds=0))
        self.assertEqual((self.starts(), self.count_logins()), ({"a": "n1:0"}, before))

    def test_pool_users_of_different_boxes_alternate(self):
        holder = self.occupy(0, "n2", "holder")
        runs = []
        for user, box in ((1, "n0"), (2, "n1"), (3, "n2")):
            for n in range(3):
                name = f"u{user}-{n}"
                runs.append(self.run_task(user, box, name, 2, 2, "--wait --no-check --host n2"))
                self.until(lambda box=box, name=name: name in self.queue_on(box))
            self.until(lambda user=user: f"u{user}-0" in self.queue_on("n2"))
        self.assertEqual(self.queue_on("n2"), ["u1-0", "u2-0", "u3-0", "u3-1", "u3-2"])
        self.end("holder", holder)
        for process in runs:
            self.finish(process)
        self.assertEqual(
            list(self.starts())[1:], [f"u{u}-{n}" for n in range(3) for u in (1, 2, 3)]
        )

    def test_pool_jobs_that_need_two_boxes_pass_small_ones_and_do_not_deadlock(self):
        holders = {box: self.occupy(0, box, box, 1) for box in ("n0", "n1")}
        job = {"name": "j", "tasks": 2, "devices_per_task": 2, "hosts": "n[0-1]"}
        self.request(job)
        large = []
        for user, box in ((1, "n0"), (2, "n1")):
            line = f"dpengine run job.yaml --wait --no-check -- task large{user} 0.2"
            large.append(self.type(user, box, line))
            self.until(lambda: all(len(self.queue_on(box)) == len(large) for box in holders))
        small = self.run_task(3, "n2", "small", 1, 0, "--wait --no-check --host n[0-1]")
        self.until(lambda: "small" in self.queue_on("n1"))
        for box, holder in holders.items():
            self.end(box, holder)
        for process in [*large, small]:
            self.finish(process)
        self.assertEqual(list(self.starts())[2:], ["large1", "large2", "small"])
        self.assert_no_gpu_was_booked_twice()

    def test_pool_a_box_that_is_cut_off_delays_nobody_and_is_used_when_it_is_back(self):
        holders = {"n0": self.occupy(0, "n0", "n0")}
        self.call("ip", "link", "set", "to-n1", "nomaster")
        self.addCleanup(self.call, "ip", "link", "set", "to-n1", "master", "eth0")
        holders["n2"] = self.run_task(1, "n0", "n2", 2, options="")
        self.until(lambda: "n2" in self.starts())
        waiter = self.run_task(2, "n0", "late", seconds=0)
        self.until(lambda: self.queue_on("n2") == ["late"])
        self.call("ip", "link", "set", "to-n1", "master", "eth0")
        self.finish(waiter)
        self.assertEqual(self.starts(), {"n0": "n0:0,1", "n2": "n2:0,1", "late": "n1:0"})
        for name, holder in holders.items():
            self.end(name, holder)

    def test_pool_a_waiter_that_is_killed_leaves_the_other_queues(self):
        holder = self.occupy(0, "n1", "holder", 1)
        self.run_task(1, "n0", "large", 2, options="--wait --host n1")
        self.until(lambda: self.queue_on("n1") == ["large"])
        self.kill(1, "dpengine run")
        self.until(lambda: not self.queue_on("n1"))
        self.finish(self.run_task(2, "n1", "small", seconds=0, options="--host localhost"))
        self.end("holder", holder)

    def test_pool_a_sweep_fills_every_box(self):
        (self.folder / "lines").write_text("".join(f"task s{n} 1.5\n" for n in range(18)))
        self.finish(self.type(1, "n1", "dpengine run --gpus 1 --no-check --each lines"))
        self.assertEqual(len(self.starts()), 18)
        self.assertEqual({where.split(":")[0] for where in self.starts().values()}, set(BOXES))
        self.assert_no_gpu_was_booked_twice()
