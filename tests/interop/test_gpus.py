"""`gpus` and `plan --gpus` with real users, sshd, shells, a terminal emulator and gpustat."""

import fcntl
import json
import os
import select
import shutil
import signal
import struct
import subprocess
import termios
import time
from pathlib import Path

import pyte
from harness import BUILD, DPENGINE, HOSTS, TESTBED, Interop

BOX = "gpus 4 81920 pairs NVIDIA A100 80GB PCIe\n"
LEAVES_SCREEN = b"\033[?25h\033[?1049l"


class Terminal:
    """An interactive bash on a pseudo-terminal, whose screen pyte keeps."""

    def __init__(self, folder, env):
        self.master, self.slave = os.openpty()
        self.screen = pyte.Screen(80, 24)
        self.stream = pyte.ByteStream(self.screen)
        self.written = b""
        self.resize(80, 24)
        self.shell = subprocess.Popen(
            ["env", "--default-signal", "setsid", "--ctty", "bash", "--norc", "--noediting", "-i"],
            cwd=folder,
            env=env | {"TERM": "xterm", "PS1": "ready$ "},
            **dict.fromkeys(("stdin", "stdout", "stderr"), self.slave),
        )
        self.expect("ready$")

    def close(self):
        os.close(self.master)
        os.close(self.slave)
        self.shell.wait(timeout=60)

    def resize(self, columns, lines):
        self.screen.resize(lines, columns)
        fcntl.ioctl(self.master, termios.TIOCSWINSZ, struct.pack("4H", lines, columns, 0, 0))

    def type(self, keys):
        self.written = b""
        os.write(self.master, keys.encode())

    def text(self):
        return "\n".join(line.rstrip() for line in self.screen.display)

    def until(self, holds, seconds=90):
        deadline = time.monotonic() + seconds
        while not holds():
            if time.monotonic() > deadline:
                raise AssertionError(f"it never came:\n{self.text()}")
            if select.select([self.master], [], [], 0.1)[0]:
                data = os.read(self.master, 65536)
                self.written += data
                self.stream.feed(data)

    def expect(self, text):
        self.until(lambda: text in self.text())

    def echoes(self):
        return bool(termios.tcgetattr(self.slave)[3] & termios.ECHO)

    def foreground(self):
        return os.tcgetpgrp(self.master)


def children(pid):
    return [int(word) for word in Path(f"/proc/{pid}/task/{pid}/children").read_text().split()]


class Gpus(Interop):
    def setUp(self):
        super().setUp()
        self.folder.chmod(0o755)
        shutil.copy(DPENGINE, self.folder)
        for name in ("libcuda.so.1", "libnvidia-ml.so.1"):
            shutil.copy(BUILD / "tests/standin/libcuda.so.1", self.folder / name)
        self.env["DPENGINE_CLAIMS_DIR"] = str(self.folder)

    def present(self, text, host="login"):
        path = self.folder / f"{host}.machine"
        path.with_suffix(".new").write_text(text)
        path.with_suffix(".new").replace(path)
        driver = {"LD_LIBRARY_PATH": str(self.folder), "STANDIN_MACHINE": str(path)}
        if host == "login":
            self.env |= driver
            return
        variables = TESTBED / f"{host}.env"
        variables.write_text("".join(f"export {name}={driver[name]}\n" for name in driver))
        self.addCleanup(variables.unlink, missing_ok=True)

    def terminal(self):
        terminal = Terminal(self.folder, self.env)
        self.addCleanup(terminal.close)
        return terminal

    def pool(self):
        for number, host in enumerate(HOSTS):
            self.present(f"host {number}\n{BOX}", host)
        path = self.folder / "pool.yaml"
        path.write_text("hosts: [{names: 'n[0-3]', gpus: {count: 4}}]")
        return path

    def background(self, *command):
        process = self.start(*command)
        self.addCleanup(process.communicate)
        self.addCleanup(process.kill)
        return process

    def test_gpustat_reads_the_same_figures(self):
        job = self.background("as-user", "user3", "sh", "-c", "echo up; exec sleep 600")
        job.stdout.readline()
        self.present(f"{BOX}process 2 {job.pid} 30000 compute\ngpu 2 busy 63\n")
        theirs = json.loads(self.call("gpustat", "--json"))["gpus"]
        ours = json.loads(self.call(DPENGINE, "gpus", "-o", "json"))
        self.assertEqual((len(ours), ours[2]["user"]), (4, "user3"))
        for row, gpu in zip(ours, theirs, strict=True):
            self.assertEqual(
                [row["uuid"], row["model"], row["memory"] >> 20, row["utilisation"]],
                [gpu["uuid"], gpu["name"], gpu["memory.total"], gpu["utilization.gpu"]],
            )
            self.assertEqual(row["memory_used"] >> 20, gpu["memory.used"])
            self.assertEqual(
                [(user["user"], user["pid"], user["command"]) for user in row["users"]],
                [(p["username"], p["pid"], " ".join(p["full_command"])) for p in gpu["processes"]],
            )

    def test_nvidias_binding_reads_the_stand_ins_records_as_we_do(self):
        self.present(
            f"{BOX}gpu 0 accounting\ngpu 0 last-ended 7200\ngpu 1 worked 6\n"
            f"process 2 1 300 compute\n"
        )
        script = """if True:
            import time; from pynvml import *; nvmlInit()
            zero, one, two = map(nvmlDeviceGetHandleByIndex, range(3))
            pids = nvmlDeviceGetAccountingPids(zero)
            ended = [nvmlDeviceGetAccountingStats(zero, pid) for pid in pids]
            print(time.time() - max(p.startTime / 1e6 + p.time / 1e3 for p in ended))
            samples = nvmlDeviceGetSamples(one, NVML_GPU_UTILIZATION_SAMPLES, 0)[1]
            print(time.time() - max(s.timeStamp for s in samples if s.sampleValue.uiVal) / 1e6)
            print(nvmlDeviceGetMemoryInfo(two, nvmlMemory_v2).used)"""
        theirs = map(float, self.call("python", "-c", script).split())
        rows = json.loads(self.call(DPENGINE, "gpus", "-o", "json"))
        ours = rows[0]["idle_for"], rows[1]["idle_for"], rows[2]["memory_used"]
        for our, their in zip(ours, theirs, strict=True):
            self.assertAlmostEqual(our, their, delta=2)

    def test_the_line_works_in_each_shell(self):
        self.present(BOX)
        plan = "dpengine plan --no-check --gpus {} --hold 4h"
        for shell in ("sh", "bash", "zsh", "fish", "tcsh"):
            line = f'eval "`{plan}`"' if shell == "tcsh" else f'eval "$({plan})"'
            steps = [f"{line.format(count)} && echo held" for count in (9, 1, 9, 2)]
            script = "".join(f"{step}; printenv CUDA_VISIBLE_DEVICES; " for step in steps)
            printed = self.call(shell, "-c", f"{script} dpengine release hold-login >/dev/null")
            self.assertEqual(printed.split(), ["-1", "held", "0", "0", "held", "0,1"], shell)

    def test_a_watch_redraws_resizes_and_puts_the_terminal_back(self):
        self.present(BOX)
        terminal = self.terminal()
        terminal.type("dpengine gpus --watch=1s\n")
        terminal.expect("4 of 4 GPUs free")
        terminal.type("x")
        self.present(f"{BOX}gpu 1 busy 55\n")
        terminal.expect("55%")
        self.assertFalse(terminal.echoes())
        self.assertNotRegex(terminal.written, rb"\033\[2?J|MODEL")
        terminal.resize(50, 7)
        terminal.expect("0-3")
        terminal.resize(80, 24)
        terminal.expect("55%")
        terminal.type("\x1a")
        terminal.until(lambda: b"ready$" in terminal.written)
        self.assertIn(LEAVES_SCREEN, terminal.written)
        terminal.type("fg\n")
        terminal.until(lambda: b"55%" in terminal.written)
        for end in ("q", "\x03", signal.SIGTERM):
            terminal.type(end if isinstance(end, str) else "")
            if not isinstance(end, str):
                os.kill(terminal.foreground(), end)
            terminal.until(lambda: b"ready$" in terminal.written)
            self.assertIn(LEAVES_SCREEN, terminal.written)
            self.assertTrue(terminal.echoes())
            terminal.type("dpengine gpus --watch\n")
            terminal.until(lambda: b"55%" in terminal.written)

    def test_a_watch_outlasts_a_hung_driver_with_one_worker(self):
        self.present(BOX)
        self.call(DPENGINE, "plan", "--gpus=1", "--no-check")
        self.env["DPENGINE_GPU_TIMEOUT"] = "4s"
        terminal = self.terminal()
        terminal.type("dpengine gpus --watch=1s\n")
        terminal.expect("3 of 4 GPUs free")
        self.present(f"{BOX}nvml-hangs\n")
        terminal.expect("has not answered yet")
        self.assertIn("held", terminal.text())
        self.assertNotIn("0%", terminal.text())
        terminal.expect("no answer in 4 s")
        self.assertLessEqual(len(children(terminal.foreground())), 1)
        self.present(BOX)
        terminal.expect("3 of 4 GPUs free")

    def test_a_pool_shows_holders_and_strangers_from_other_stores(self):
        cluster, program = self.pool(), self.folder / "dpengine"
        self.call("on", "n1", f"as-user user1 {program} plan --gpus 1 --hold 4h --no-check")
        job = self.background(
            "as-user", "user2", "sh", "-c", "echo up; kill -STOP $$", "--token=s3cret"
        )
        job.stdout.readline()
        self.present(f"host 1\n{BOX}process 0 {job.pid} 900 compute\n", "n1")
        look = ["as-user", "user3", program, "gpus", "--cluster", cluster]
        cluster.write_text(f"launcher: ssh\n{cluster.read_text()}")
        rows = json.loads(self.call(*look, "-o", "json"))
        self.assertEqual([row["state"] for row in rows], ["free"] * 4 + ["held"] + ["free"] * 11)
        self.assertEqual(
            [(user["user"], user["state"]) for user in rows[4]["users"]],
            [("user1", "held"), ("user2", "busy")],
        )
        self.assertTrue(rows[4]["command"].endswith("--token=<withheld>"), rows[4])
        self.assertRegex(
            self.call(*look), r"n1: 3 of 4 GPUs free\n.*held +user1.*\n +no hold +user2"
        )

    def test_a_watch_logs_in_once_and_sees_a_box_go_and_return(self):
        self.env |= {"DPENGINE_CLUSTER": str(self.pool()), "DPENGINE_HOST_TIMEOUT": "3s"}
        log = TESTBED / "n0.sshd.log"
        logins = log.read_text().count("Accepted")
        terminal = self.terminal()
        terminal.type("dpengine gpus --watch=1s\n")
        terminal.until(lambda: terminal.text().count("4 of 4 GPUs free") == 4)
        self.call("on", "n2", "ip link set eth0 down")
        self.addCleanup(self.call, "on", "n2", "ip link set eth0 up")
        terminal.expect("n2 did not answer")
        self.present(f"host 0\n{BOX}gpu 3 busy 44\n", "n0")
        terminal.expect("44%")
        self.call("on", "n2", "ip link set eth0 up")
        terminal.expect("n2: 4 of 4 GPUs free")
        # As when the box restarts.
        for ssh in children(terminal.foreground()):
            if b"\0n2\0" in Path(f"/proc/{ssh}/cmdline").read_bytes():
                os.kill(ssh, signal.SIGKILL)
        self.present(f"host 2\n{BOX}gpu 3 busy 66\n", "n2")
        terminal.expect("66%")
        self.assertEqual(log.read_text().count("Accepted"), logins + 1)
