"""Runs and imports through OpenSSH, as an ordinary user with an ~/.ssh/config."""

import shutil
import signal
import socket
import time
from pathlib import Path

import outages
import yaml
from harness import BUILD, DPENGINE, HOSTS, PYTHON, TESTBED, Interop
from terminal import PROMPT, Terminal

USER = "user1"
HOME = TESTBED / "home" / USER
WAIT = "trap 'echo >stopping; sleep 2; exit 0' TERM; echo up $$; while :; do sleep 0.1; done"
GLOO_SUM = """import socket, torch, torch.distributed as dist
dist.init_process_group("gloo")
total = torch.tensor(dist.get_rank() + 1)
dist.all_reduce(total)
print(socket.gethostname(), total.item())
dist.destroy_process_group()
"""


def is_alive(pid):
    return Path(f"/proc/{pid}").exists()


class Ssh(Interop):
    def setUp(self):
        super().setUp()
        self.keep(HOME)
        self.program = HOME / "venv/bin/dpengine"
        self.install(self.program)
        shutil.copytree(BUILD / "tests/standin", HOME / "driver", symlinks=True)
        for number, host in enumerate(HOSTS):
            (HOME / host).write_text(f"host {number}\ngpus 4 81920 pairs NVIDIA A100 80GB PCIe\n")
            variables = TESTBED / f"{host}.env"
            variables.write_text(
                f"export LD_LIBRARY_PATH={HOME}/driver STANDIN_MACHINE={HOME}/{host}"
            )
            self.addCleanup(variables.unlink)
        self.pool("n1")

    def keep(self, folder):
        self.call("cp", "-a", folder, "kept")
        self.addCleanup(self.call, "sh", "-c", f"rm -r {folder} && mv kept {folder}")

    def install(self, path):
        path.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(DPENGINE, path)

    def pool(self, names):
        cluster = {"launcher": "ssh", "hosts": [{"names": names, "gpus": {"count": 4}}]}
        job = {"name": "w", "tasks": len(names.split(",")), "max_tasks_per_host": 1}
        (HOME / "job.yaml").write_text(
            yaml.safe_dump({"name": "j", "cluster": cluster, "jobs": [job]})
        )

    def configure(self, text):
        (HOME / ".ssh/config").write_text(text)

    def start_as_user(self, *words):
        return self.start("as-user", USER, self.program, *words)

    def dpengine(self, *words, status=0):
        return self.finish(self.start_as_user(*words), status)

    def run_task(self, *command, status=0):
        return self.dpengine("run", "job.yaml", "--", *command, status=status)

    def start_waiting(self):
        run = self.start_as_user("run", "job.yaml", "--", "sh", "-c", WAIT)
        return run, int(run.stdout.readline().split()[-1])

    def await_true(self, condition):
        deadline = time.monotonic() + 60
        while not condition():
            self.assertLess(time.monotonic(), deadline)
            time.sleep(0.05)

    def leases(self, host):
        return self.call("on", host, f"as-user {USER} {self.program} gpus -o json").count(
            f'"{USER}"'
        )

    def test_import_writes_a_pool_that_runs(self):
        text = self.dpengine("import", "ssh", "n[0-1]", "n3", "localhost")
        self.assertEqual(self.errors, "note: no GPU was found on login\n")
        self.assertEqual(yaml.safe_load(text)["launcher"], "ssh")
        self.assertEqual(text.count("GPU-"), 12)
        (HOME / "pool.yaml").write_text(text)
        more = self.dpengine("import", "ssh", "n2", "--into", "pool.yaml")
        self.assertEqual(more.count("GPU-"), 16)
        (HOME / "big.yaml").write_text("name: j\njobs: [{name: w, tasks: 12, command: [hostname]}]")
        output = self.dpengine("run", "big.yaml", "--cluster", "pool.yaml")
        hosts = sorted(line.split()[1] for line in output.splitlines())
        self.assertEqual(hosts, sorted(["n0", "n1", "n3"] * 4))

    def test_each_failure_says_what_to_type(self):
        key = (HOME / ".ssh/id_ed25519.pub").read_text()
        (HOME / "other_hosts").write_text(f"192.0.2.11 {key}")
        (HOME / "empty").touch()
        settings = {
            "unknown": "HostName 192.0.2.11\nUserKnownHostsFile ~/empty",
            "changed": "HostName 192.0.2.11\nUserKnownHostsFile ~/other_hosts",
            "keyless": "HostName n1\nUser user2",
            "closed": "HostName n1\nPort 23",
            "jumped": "HostName n1\nProxyJump keyless",
        }
        self.configure("".join(f"Host {name}\n{text}\n" for name, text in settings.items()))
        self.call("on", "n2", f"mount -t tmpfs tmpfs {HOME}/venv")
        self.addCleanup(self.call, "on", "n2", f"umount {HOME}/venv")
        self.call("on", "n3", f"mount --bind /bin/true {self.program}")
        self.addCleanup(self.call, "on", "n3", f"umount {self.program}")
        advice = {
            "unknown": "does not know its host key; type `ssh unknown` once",
            "changed": "its host key has changed",
            "keyless": "type `ssh-copy-id keyless`",
            "closed": "refused the connection",
            "jumped": "accepts none of your ssh keys",
            "absent": "does not know that name",
            "n2": "it has no dpengine; install",
            "n3": r"it has true \(GNU coreutils\) .* in /.*/venv/bin/dpengine; install",
        }
        # On a terminal, ssh would ask about the key and for a password.
        terminal = Terminal(["as-user", USER, "env", f"PS1={PROMPT}"], self.folder, self.env)
        self.addCleanup(terminal.close)
        shown = terminal.call(f"{self.program} import ssh n0 {' '.join(advice)} >out; echo =$?")
        self.assertIn("dpengine import ssh 'n0'\r\n=1", shown)
        self.assertEqual((HOME / "out").read_text(), "")
        for host, words in advice.items():
            self.assertRegex(shown, f"{host}: .*{words}")
            self.pool(host)
            self.run_task("true", status=125)
            self.assertRegex(self.errors, f"{host}.*: .*{words}")
        self.assertEqual((HOME / "empty").read_text(), "")

    def test_every_shell_takes_an_odd_path_as_text_and_may_print(self):
        self.program = HOME / "a b'c\"$(touch x)`touch x`\\\\!d;*" / "dpengine"
        self.install(self.program)
        shutil.rmtree(HOME / "venv")
        noise = "echo hello; printf more; sh -c 'printf noise >&2'\n"
        (HOME / ".config/fish").mkdir(parents=True)
        for name in ".bashrc", ".zshenv", ".cshrc", ".config/fish/config.fish":
            (HOME / name).write_text(noise)
        self.call("chown", "-R", USER, HOME)
        (HOME / "job.yaml").write_text("name: j\njobs: [{name: w, device: cpu}]")
        passwd = TESTBED / "passwd"
        usual = passwd.read_text()
        self.addCleanup(passwd.write_text, usual)
        as_user = ["setpriv", "--reuid", USER, "--regid", "lab", "--clear-groups", "env"]
        as_user += ["-C", HOME, f"HOME={HOME}", "PATH=/usr/bin", self.program]
        for shell in "bash", "dash", "zsh", "tcsh", "fish":
            passwd.write_text(usual.replace(f"{HOME}:/bin/bash", f"{HOME}:/usr/bin/{shell}"))
            self.env = {"PATH": self.env["PATH"]}
            (HOME / "pool.yaml").write_text(self.call(*as_user, "import", "ssh", "n1"))
            task = ["sh", "-c", 'echo "$SHELL" "$1"', "-", "$HOME !!"]
            output = self.call(*as_user, "run", "job.yaml", "--cluster=pool.yaml", "--", *task)
            self.assertEqual(output, f"/usr/bin/{shell} $HOME !!\n")
            self.assertNotIn("noise", self.errors)
        self.assertFalse((HOME / "x").exists())

    def test_the_program_is_found_in_another_home_and_in_local_bin(self):
        self.configure("User user2\n")
        other = TESTBED / "home/user2"
        self.call("cp", "-a", other, "other")
        self.addCleanup(self.call, "sh", "-c", f"rm -r {other} && mv other {other}")
        shutil.copy(HOME / ".ssh/authorized_keys", other / ".ssh")
        (other / ".bashrc").write_text("")
        for place in "venv/bin", ".local/bin":
            self.install(other / place / "dpengine")
            self.assertIn("n1", self.dpengine("import", "ssh", "n1"))
            (other / place / "dpengine").unlink()

    def test_aliases_and_settings_for_logins_do_not_stop_a_run(self):
        self.configure(
            "Host first\nHostName n0\nHost second\nHostName n1\nProxyJump n3\n"
            "Host first second\nRequestTTY force\nRemoteCommand tmux attach\n"
            "LocalForward 22 localhost:22\nExitOnForwardFailure yes\n"
        )
        self.pool("first,second")
        meet = """[ $RANK != 0 ] || exec perl -MIO::Socket -e 'print readline
                IO::Socket::INET->new(Listen => 1, LocalPort => $ENV{MASTER_PORT})->accept'
            until hostname >/dev/tcp/$MASTER_ADDR/$MASTER_PORT; do sleep 0.1; done 2>&-"""
        self.assertRegex(self.run_task("bash", "-c", meet), r"^\[w:0\] n[01]\n$")
        self.dpengine("import", "ssh", "first", "n0", status=2)
        self.assertIn("first and n0 are one machine", self.errors)

    def test_the_users_agent_has_the_key(self):
        script = f"""ssh-add -q; rm ~/.ssh/id_*
            {self.program} run job.yaml -- sh -c 'hostname; echo ${{SSH_AUTH_SOCK-none}}'"""
        self.assertEqual(self.call("as-user", USER, "ssh-agent", "sh", "-c", script), "n1\nnone\n")

    def test_a_shared_connection_outlives_the_run_that_opened_it(self):
        self.configure("ControlMaster auto\nControlPath ~/.ssh/%h.socket\n")
        self.addCleanup(self.call, "as-user", USER, "ssh", "-O", "exit", "n1")
        log = TESTBED / "n1.sshd.log"
        before = log.read_text().count("Accepted")
        first, _ = self.start_waiting()
        second, task = self.start_waiting()
        first.terminate()
        self.finish(first)
        self.assertTrue(is_alive(task))
        second.kill()
        self.finish(second, -signal.SIGKILL)
        self.await_true(lambda: not self.leases("n1"))
        self.assertFalse(is_alive(task))
        self.assertEqual(log.read_text().count("Accepted"), before + 1)
        self.assertNotIn("running", self.dpengine("status"))

    def test_a_task_is_stopped_under_its_lease_when_ssh_dies(self):
        run, task = self.start_waiting()
        self.call("pkill", "-KILL", "--parent", run.pid, "--exact", "ssh")
        self.await_true((HOME / "stopping").exists)
        self.assertGreater(self.leases("n1"), 0)
        self.finish(run, 125)
        self.assertIn("the connection to n1 was lost", self.errors)
        self.await_true(lambda: not self.leases("n1"))
        self.assertFalse(is_alive(task))

    def test_a_task_that_was_cut_off_is_leased_until_it_is_stopped(self):
        (TESTBED / "login.env").write_text("export DPENGINE_HOST_TIMEOUT=8s")
        self.addCleanup((TESTBED / "login.env").unlink)
        run, task = self.start_waiting()
        self.addCleanup(outages.set_link, "n1", "up")
        outages.set_link("n1", "down")
        self.finish(run, 125)
        self.assertIn("n1 did not answer", self.errors)
        self.assertTrue(is_alive(task))
        self.assertGreater(self.leases("n1"), 0)
        self.call("ss", "--kill", "dst", "n1")  # as if this machine had been switched off
        outages.set_link("n1", "up")
        self.await_true(lambda: not self.leases("n1"))
        self.assertFalse(is_alive(task))

    def test_no_value_is_on_a_command_line_or_in_the_store(self):
        script = "echo $A$B; cat /proc/[0-9]*/cmdline | grep -ac sec[r]et[12]"
        run = f"{self.program} run job.yaml --env B=secret2"
        (HOME / "script").write_text(f"A=secret1 exec {run} -- sh -c '{script}; true'")
        self.assertEqual(self.call("as-user", USER, "sh", "script"), "secret1secret2\n0\n")
        self.call("grep", "-r", "secret[12]", HOME / ".local", status=1)

    def test_a_login_that_a_busy_sshd_drops_is_tried_again(self):
        log, pid = self.folder / "sshd.log", self.folder / "sshd.pid"
        sshd = f"/usr/sbin/sshd -f {TESTBED}/sshd_config -E {log} -oPidFile={pid}"
        self.call("on", "n1", f"{sshd} -p 2222 -oMaxStartups=1")
        self.await_true(pid.exists)
        self.addCleanup(self.call, "sh", "-c", f"kill $(cat {pid})")
        self.configure("Port 2222\nHostKeyAlias n1\n")
        with socket.create_connection(("n1", 2222)) as other_login:
            other_login.recv(1)
            run = self.start_as_user("run", "job.yaml", "--no-check", "--", "hostname")
            self.await_true(lambda: "MaxStartups" in log.read_text())
        self.assertEqual(self.finish(run), "n1\n")

    def test_an_active_environment_is_used_or_its_absence_is_named(self):
        for folder, status in ("~/env", 0), ("/var/tmp/env", 125):
            script = f"""/usr/bin/python3 -m venv --without-pip {folder}; . {folder}/bin/activate
                {self.program} run job.yaml -- python3 -c 'import sys; print(sys.prefix)'"""
            output = self.call("as-user", USER, "bash", "-c", script, status=status)
            self.assertEqual(output, "" if status else f"{HOME}/env\n")
        self.assertIn("your active environment /var/tmp/env is missing there", self.errors)
        script = f". /var/tmp/env/bin/activate; {self.program} run job.yaml --wait=20s -- true"
        self.call("as-user", USER, "bash", "-c", script, status=125)
        self.assertNotIn("waiting for room", self.errors)


class PyTorchBySsh(Interop):
    def test_gloo_between_hosts_whose_own_names_are_loopback_addresses(self):
        names = self.folder / "hosts"
        names.write_text("127.0.0.1 localhost\n127.0.1.1 n0 n1\n")  # as Debian and Ubuntu install
        for host in "n0", "n1":
            self.call("on", host, f"mount --bind {names} /etc/hosts")
            self.addCleanup(self.call, "on", host, "umount /etc/hosts")
        job = {"name": "w", "device": "cpu", "tasks": 2, "max_tasks_per_host": 1}
        (self.folder / "sum.py").write_text(GLOO_SUM)
        run = [DPENGINE, "run", "job.yaml", "--", PYTHON, "sum.py"]
        for first in "login", "n0":
            hosts = [{"names": f"{first},n1", "gpus": {"count": 0}}]
            self.request(job, cluster={"launcher": "ssh", "hosts": hosts})
            lines = sorted(self.call(*run).splitlines())
            self.assertEqual(lines, [f"[w:0] {first} 3", "[w:1] n1 3"])
        self.env["GLOO_SOCKET_IFNAME"] = ""  # so Gloo chooses
        self.call(*run, status=1)
        self.assertIn("127.0.1.1", self.errors)
