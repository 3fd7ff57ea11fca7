"""One task behaves on another host, under each launcher, as it does on this machine."""

import os
import random
import signal
import sys
import time
from pathlib import Path

import yaml
from harness import Interop
from terminal import PROMPT, Terminal

RUN = "dpengine run job.yaml --"
PYTHON = "/usr/bin/python3"
NOTE = "note: placed on n1\n"  # in a pool


def state_of(pid):
    return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0]


class AnyHost:
    host = "n1"
    allocation = []  # what the commands run under
    keys = {}  # of the cluster

    def setUp(self):
        super().setUp()
        cluster = {"hosts": [{"names": self.host, "gpus": {"count": 0}}], **self.keys}
        (self.folder / "cluster.yaml").write_text(yaml.safe_dump(cluster))
        self.request({"name": "w", "device": "cpu"}, cluster="cluster.yaml")

    def shell(self, script, status=0):
        return self.call(*self.allocation, "bash", "-c", script, status=status)

    def terminal(self):
        terminal = Terminal(self.allocation, self.folder, self.env)
        self.addCleanup(terminal.close)
        return terminal

    def await_state(self, states):
        pid = int((self.folder / "pid").read_text())
        deadline = time.monotonic() + 30
        while state_of(pid) not in states:
            self.assertLess(time.monotonic(), deadline)
            time.sleep(0.05)

    def test_binary_input_and_both_outputs_are_exact(self):
        data = random.Random(1).randbytes(20 << 20)
        (self.folder / "data").write_bytes(data)
        for feed in "cat data |", "<data":
            self.shell(f"{feed} {RUN} tee /dev/stderr >out 2>err")
            self.assertTrue((self.folder / "out").read_bytes() == data)
            self.assertTrue((self.folder / "err").read_bytes().removeprefix(NOTE.encode()) == data)

    def test_input_that_the_task_leaves_is_left(self):
        loop = f"while read x; do echo $x; {RUN} sh -c 'read y; echo task $y'; done"
        self.shell("seq 4 >list")
        for script in f"seq 4 | {loop}", f"{loop} <list":
            self.assertEqual(self.shell(script), "1\ntask 2\n3\ntask 4\n")
        self.assertEqual(self.shell(f"yes | {RUN} head -n1; {RUN} wc -c <&-; true")[:2], "y\n")

    def test_two_streams_to_one_file_keep_their_order(self):
        script = "for i in $(seq 300); do echo $i; echo $i >&2; done"
        output = self.shell(f"{RUN} sh -c '{script}' 2>&1")
        self.assertEqual(output.removeprefix(NOTE), "".join(f"{i}\n{i}\n" for i in range(1, 301)))

    def test_the_status_the_folder_the_umask_and_the_variables(self):
        self.env["HF_HOME"] = "/data/a b\n'c"
        script = """mkdir real; ln -s real link; cd link; umask 027
            dpengine run ../job.yaml --env 'EXTRA=x=y' -- sh -c '
                hostname; echo "$PWD $(umask) $HF_HOME $EXTRA"; exit 7'"""
        expected = f"{self.host}\n{self.folder}/link 0027 /data/a b\n'c x=y\n"
        self.assertEqual(self.shell(script, 7), expected)
        self.shell(f"{RUN} sh -c 'kill -SEGV $$'", 128 + signal.SIGSEGV)
        self.shell(f"{RUN} absent", 127)
        self.assertEqual(self.shell(f"{RUN} yes | head -n1; echo ${{PIPESTATUS[0]}}"), "y\n141\n")

    def test_a_stream_that_fails_fails_the_run(self):
        self.assertEqual(self.shell(f"{RUN} seq 3 >/dev/full || echo failed"), "failed\n")
        self.assertIn("No space left on device", self.errors)
        unreadable = f"exec </proc/$$/mem; {RUN} cat || echo failed"
        self.assertEqual(self.shell(unreadable), "failed\n")
        self.assertIn("Input/output error", self.errors)

    def test_each_stream_is_a_terminal_if_it_is_one_here(self):
        terminal = self.terminal()
        (self.folder / "ask").write_text("for i in 0 1 2; do [ -t $i ]; a=$a$?; done; echo $a >is")
        for ending, expected in ("", "000"), ("</dev/null", "100"), ("|cat", "010"), ("2>e", "001"):
            terminal.call(f"{RUN} sh ask {ending}")
            self.assertEqual((self.folder / "is").read_text(), expected + "\n")
        for ending in "", "</dev/null", ">&2", "|cat":
            shown = terminal.call(f"{RUN} seq 2 {ending}")
            self.assertEqual(shown.split("placed on n1\r\n")[-1], "1\r\n2\r\n")

    def test_a_shell_with_its_jobs_and_window(self):
        terminal = self.terminal()
        terminal.call("stty erase ^H")
        before = terminal.modes()
        terminal.type(f"{RUN} env PS1=in$?side bash --norc --noediting -i\r")
        terminal.expect("in0side")
        terminal.type("hostname; stty size; stty -a | grep -o 'erase = ..'\r")
        terminal.expect(rf"{self.host}\r\n30 100\r\nerase = \^H")
        terminal.type(
            "bash -c 'trap \"stty size\" WINCH; echo $((6*7)); while :; do sleep .1; done'\r"
        )
        terminal.expect("42")
        terminal.resize(40, 120)
        terminal.expect("40 120")
        terminal.type("\x1a")
        terminal.expect("Stopped")
        terminal.type(
            "kill -9 %1; while jobs | grep -q .; do sleep .1; jobs; done; echo $((7*7))\r"
        )
        terminal.expect("49")
        for _ in range(4):
            terminal.expect("in0side")
            terminal.type("\x03")
        terminal.expect("in0side")
        terminal.type("exit 3\r")
        terminal.expect(PROMPT)
        self.assertEqual(terminal.call("echo $?"), "3\r\n")
        self.assertEqual(terminal.modes(), before)

    def test_python_and_its_debugger(self):
        terminal = self.terminal()
        terminal.type(f"{RUN} {PYTHON} -q\r")
        terminal.expect(">>> ")
        terminal.type("6*7\r\x1b[A\r")
        terminal.expect(r"(?s)42\r\n.*42\r\n.*>>> ")
        terminal.type("\x04")
        terminal.expect(PROMPT)
        (self.folder / "train.py").write_text("loss = 6\nbreakpoint()\nprint('do' + 'ne')\n")
        terminal.type(f"{RUN} {PYTHON} -u train.py | tee log\r")
        terminal.expect(r"\(Pdb\) ")
        terminal.type("p loss*7\rc\r")
        terminal.expect(rf"(?s)42.*done.*{PROMPT}")

    def test_a_progress_bar_fills_the_window(self):
        terminal = self.terminal()
        (self.folder / "bar.py").write_text("import tqdm\nfor _ in tqdm.trange(9): pass")
        for ending in "", ">log":
            shown = terminal.call(f"{RUN} {sys.executable} bar.py {ending}")
            last = shown.removesuffix("\r\n").rpartition("\r")[2]
            self.assertEqual((last[:5], len(last)), ("100%|", 99))

    def test_a_password_is_read_from_the_terminal_beside_piped_input(self):
        terminal = self.terminal()
        (self.folder / "ask.py").write_text(
            "import getpass\nprint(getpass.getpass()[::-1], input())"
        )
        terminal.type(f"echo piped | {RUN} {PYTHON} ask.py\r")
        terminal.expect("Password: ")
        terminal.type("terces\r")
        self.assertIn("secret piped", terminal.expect(PROMPT))

    def test_a_pipeline_keeps_the_keys_that_the_task_does_not_ask_for(self):
        terminal = self.terminal()
        task = "sh -c 'echo up; until [ -e end ]; do sleep .1; done'"
        terminal.type(f"{RUN} {task} | {{ read a; echo =$a; read b </dev/tty; echo =$b; >end; }}\r")
        terminal.expect("=up")
        terminal.type("key\r")
        terminal.expect(f"=key\r\n{PROMPT}")

    def test_ctrl_c_ends_the_task_and_the_script_around_it(self):
        terminal = self.terminal()
        for ending in "", "</dev/null":
            script = f"{RUN} sh -c 'echo up; exec sleep 99' {ending}; echo went on"
            (self.folder / "script").write_text(script)
            terminal.type("bash script\r")
            terminal.expect("up")
            terminal.type("\x03")
            self.assertNotIn("went on", terminal.expect(PROMPT))
            self.assertEqual(terminal.call("echo $?"), "130\r\n")
        outcomes = self.call("sqlite3", "store.db", "select outcome from attempts")
        self.assertEqual(outcomes, "cancelled\n" * 2)

    def test_ctrl_z_suspends_the_task_until_fg(self):
        terminal = self.terminal()
        before = terminal.modes()
        (self.folder / "task").write_text("echo $$ >pid; echo up; read a </dev/tty; echo got $a")
        for ending in "", "</dev/null":
            terminal.type(f"{RUN} sh task {ending}\r")
            terminal.expect("up")
            terminal.type("\x1a")
            terminal.expect(f"Stopped.*\r\n{PROMPT}")
            self.await_state("T")
            self.assertEqual(terminal.modes(), before)
            terminal.type("fg\r")
            self.await_state("SR")
            terminal.type("more\r")
            terminal.expect(f"got more\r\n{PROMPT}")

    def test_a_run_in_the_background_leaves_the_terminal_alone(self):
        terminal = self.terminal()
        before = terminal.modes()
        terminal.type(f"{RUN} sh -c 'echo $((6*7)); until [ -e end ]; do sleep .1; done' &\r")
        terminal.expect("42")
        self.assertEqual(terminal.modes(), before)
        terminal.type("touch end; wait $!; echo status $?\r")
        terminal.expect("status 0")

    def test_the_terminal_is_restored_after_a_signal(self):
        terminal = self.terminal()
        before = terminal.modes()
        script = (
            f"{RUN} sh -c 'echo up; exec sleep 99' </dev/tty & echo $! >pid; wait; echo over; read"
        )
        (self.folder / "script").write_text(script)
        terminal.type("bash script\r")
        terminal.expect("up")
        os.kill(int((self.folder / "pid").read_text()), signal.SIGTERM)
        terminal.expect("over")
        self.assertEqual(terminal.modes(), before)


class OtherHost(AnyHost):
    def test_a_missing_folder_is_named(self):
        self.shell(f"cd /var/tmp; dpengine run {self.folder}/job.yaml -- true")
        self.addCleanup(os.rmdir, "/var/tmp/here")
        script = f"mkdir /var/tmp/here; cd $_; dpengine run {self.folder}/job.yaml -- echo ran"
        self.assertEqual(self.shell(script, 125), "")
        self.assertIn("n1 is passed over: the working folder /var/tmp/here is missing", self.errors)


class AnyHostHere(AnyHost, Interop):
    host = "login"


class AnyHostBySsh(OtherHost, Interop):
    keys = {"launcher": "ssh"}

    def test_a_task_is_as_nice_as_its_run(self):
        self.assertEqual(self.shell(f"nice -n 19 {RUN} nice"), "19\n")


class AnyHostByOpenMpi4(OtherHost, Interop):
    pass


class AnyHostByOpenMpi5(OtherHost, Interop):
    def setUp(self):
        super().setUp()
        self.use_open_mpi(5)


class AnyHostBySlurm(OtherHost, Interop):
    allocation = ["salloc", "--quiet", "--nodelist=n1"]
