"""The README's examples and the manual's walk-throughs, typed as they are written."""

import json
import shutil
from pathlib import Path

import transcript
from control_plane import BIN, ControlPlane, eventually
from harness import BUILD, DPENGINE, HERE, PYTHON, TESTBED, Interop
from test_kubernetes_cluster import node, pod

ROOT = HERE.parent.parent
TRAIN = str(HERE / "programs/train.py")
BOXES = {"lab1": "n1", "lab2": "n2", "lab3": "n3"}
USERS = ["ann", "bo", "cy", "di", "ed", "flo", "gus", "hal", "ida", "jo"]


class Page(Interop):
    def setUp(self):
        super().setUp()
        self.shells = {}

    def log_in(self, user, host):
        return transcript.Shell(["bash"], cwd=self.folder, env=self.env)

    def shell(self, user, host):
        if (user, host) not in self.shells:
            self.shells[user, host] = self.log_in(user, host)
            self.addCleanup(self.shells[user, host].close)
        return self.shells[user, host]

    def follow(self, text):
        steps = transcript.steps_of(text)
        self.assertTrue(steps)
        faults = [self.shell(s.user, host).follow(s) for s in steps for host in s.hosts]
        self.assertFalse(any(faults), "\n\n".join(["These differ:", *filter(None, faults)]))

    def type(self, user, host, command):
        status, printed = self.shell(user, host).type(command)
        self.assertEqual(status, 0, printed)
        return printed

    def extend(self, path, text):
        """Until the test ends. It writes in place, since the file may be mounted."""
        before = path.read_text()
        path.write_text(before + text)
        self.addCleanup(path.write_text, before)


class NewLab(Page):
    """Three boxes with a driver, sshd, accounts and shared folders, and nothing else."""

    def setUp(self):
        super().setUp()
        self.folder.chmod(0o755)
        self.srv = self.folder / "srv"
        self.srv.mkdir()
        self.srv.chmod(0o1777)
        shutil.copytree(BUILD / "tests/standin", self.folder / "driver", symlinks=True)
        for number, user in enumerate(USERS):
            self.add_user(user, 3000 + number)
        for box, host in BOXES.items():
            self.add_box(box, host)
        self.addCleanup(self.call, "sh", "-c", "pkill -KILL -G lab; true")

    def add_user(self, user, uid):
        home = TESTBED / "home" / user
        self.extend(TESTBED / "passwd", f"{user}:*:{uid}:2000::{home}:/bin/bash\n")
        (home / ".ssh").mkdir(parents=True)
        self.addCleanup(shutil.rmtree, home)
        shutil.copy(TESTBED / "home/user0/.bashrc", home)
        for name in "train.py", "eval.py", "finetune.py":
            shutil.copy(HERE / "programs/use_gpus.py", home / name)
        self.call("chown", "-R", f"{user}:lab", home)

    def add_box(self, box, host):
        number = int(host[1:])
        self.extend(TESTBED / "hosts", f"192.0.2.{10 + number} {box}\n")
        variables = TESTBED / f"{box}.env"
        variables.write_text(
            f"export LD_LIBRARY_PATH={self.folder}/driver STANDIN_MACHINE=/dev/shm/machine\n"
            "export PATH=/usr/local/bin:/usr/bin:/bin\n"
        )
        self.addCleanup(variables.unlink)
        own = "/usr/local/bin /etc/ssh /dev/shm /var/tmp /var/lib"
        machine = f"host {number}\ngpus 4 24564 none NVIDIA GeForce RTX 4090"
        self.call(
            "on",
            host,
            f"set -e; hostname {box}; mount --bind {self.srv} /srv\n"
            f"for folder in {own}; do mount -t tmpfs tmpfs $folder; done\n"
            "chmod 755 /usr/local/bin /etc/ssh /var/lib\n"
            "ln -s /usr/bin/python3 /usr/local/bin/python\n"
            f"echo '{machine}' >/dev/shm/machine; chmod 666 /dev/shm/machine",
        )
        self.addCleanup(self.call, "on", host, f"hostname {host}; umount --lazy /srv {own}")

    def log_in(self, user, host):
        return transcript.Shell(["on", BOXES[host], f"as-user {user} bash"])


class ManualLab(NewLab):
    def test_from_nothing_to_ten_users(self):
        (self.folder / "licenses").mkdir()
        archives = ROOT / "scripts/packaging/archives.py"
        self.call("env", "-C", ROOT, PYTHON, archives, self.srv, DPENGINE, self.folder / "licenses")
        page = (ROOT / "docs/start-lab.md").read_text()
        self.follow(page)

        new_user = page[page.index("## 3.") : page.index("## 4.")]
        boxes = [list(BOXES)[number % 3] for number in range(len(USERS))]
        for user, box in zip(USERS, boxes, strict=True):
            if not Path(TESTBED, "home", user, ".ssh/id_ed25519").exists():
                self.follow(new_user.replace("bo@lab2", f"{user}@{box}"))
        # Each takes its GPU in a way that dpengine knows nothing of, and fails if another has it.
        task = "sh -c 'd=/dev/shm/gpu$CUDA_VISIBLE_DEVICES; mkdir $d && sleep 3 && rmdir $d'"
        start = f"for n in 1 2 3 4; do dpengine run --gpus 1 --name all --detach -- {task}; done"
        for line in start, "dpengine wait all":
            for user, box in zip(USERS, boxes, strict=True):
                self.type(user, box, line)
        query = (
            "select count(*), count(distinct user), count(distinct host), max(exit_status) "
            "from placements join assignments on placement_id = id where name = 'all'"
        )
        store = self.srv / "dpengine/placements.db"
        self.assertEqual(self.call("sqlite3", store, query), "40|10|3|0\n")


class ManualReadme(NewLab):
    def log_in(self, user, host):
        return super().log_in(user or "ann", host or "lab1")

    def test_examples(self):
        self.type("root", "lab1", f"install {DPENGINE} /usr/local/bin")
        alone, shared = (ROOT / "README.md").read_text().split("**It shares")
        self.follow(alone)
        self.type("bo", "lab1", "dpengine run --gpus 1 --detach -- python train.py")
        self.type("cy", "lab1", "dpengine plan --gpus 1 --hold 4h --name notebook")
        free = "$(dpengine gpus -o csv | awk -F, '$4 == \"free\" { print $2 }')"
        self.type("di", "lab1", f"CUDA_VISIBLE_DEVICES={free} python train.py --lr 0.1 &>log &")
        self.follow(shared)


class ManualSlurm(Page):
    def test_training(self):
        self.give_hosts_gpus("4 81920 switch NVIDIA A100-SXM4-80GB")
        Path(self.env["STANDIN_MACHINE"]).write_text("cuda-error 100\n")
        self.addCleanup(Path(self.env["STANDIN_MACHINE"]).unlink)
        self.addCleanup(self.call, "scancel", "--user=root")
        with_a_bad_gpu = f"import os; os.execl({PYTHON!r}, {PYTHON!r}, {TRAIN!r}, 'gpu')"
        (self.folder / "train.py").write_text(with_a_bad_gpu)
        self.follow((ROOT / "docs/start-slurm.md").read_text())


class ManualKubernetes(Page):
    def test_pods(self):
        cluster = ControlPlane()
        self.addCleanup(cluster.stop)
        cluster.start()
        self.env |= {"KUBECONFIG": cluster.env["KUBECONFIG"], "PATH": f"{BIN}:{self.env['PATH']}"}
        card = {"nvidia.com/gpu.product": "NVIDIA-H100-80GB-HBM3", "nvidia.com/gpu.memory": "81559"}
        for name in (f"gpu{number}" for number in range(1, 7)):
            cluster.create(node(name, {"nvidia.com/gpu": "8"}, labels=card | {"name": name}))
        for namespace, gpus in ("vision", 8), ("monitoring", 0):
            cluster.kubectl(f"create namespace {namespace}")
            other = pod("other", "gpu1", {"limits": {"nvidia.com/gpu": gpus}})
            cluster.kubectl(f"create -n {namespace} -f -", json.dumps(other))
        eventually(lambda: cluster.get("pods -n vision")[0]["spec"].get("nodeName"), "the pod")
        shutil.copy(ROOT / "samples/models/llama-3.1-8b.json", self.folder / "config.json")
        self.follow((ROOT / "docs/start-kubernetes.md").read_text())
