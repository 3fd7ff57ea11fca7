"""Sweeps on a real terminal, and on a pool with real sshd and Unix users."""

import re
import time
from pathlib import Path

import test_pool
from harness import Interop
from terminal import PROMPT, Terminal


def is_suspended(pid):
    return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] == "T"


class SweepOnTerminal(Interop):
    def setUp(self):
        super().setUp()
        self.terminal = Terminal([], self.folder, self.env)
        self.addCleanup(self.terminal.close)

    def until(self, condition):
        deadline = time.monotonic() + 60
        while not condition():
            self.assertLess(time.monotonic(), deadline)
            time.sleep(0.05)

    def test_sweep_progress_ctrl_z_ctrl_c_and_the_rest(self):
        lines = [
            "read x; read y </dev/tty; echo read nothing",
            "echo $$ >pid; [ -e again ] || exec python3 -c 'import time; time.sleep(600)'",
            "echo third",
        ]
        (self.folder / "a.txt").write_text("\n".join(lines))
        self.terminal.type("dpengine run --gpus 0 --max 1 --each a.txt\r")
        shown = self.terminal.expect(r"\ra: 1 of 3 finished, 1 running \(\d+s\)\x1b\[K")
        self.assertIn("[line 1] read nothing\r\n", shown)
        self.assertRegex(self.terminal.expect(r"s\)\x1b\[K"), r"^\ra: [^\n]*$")

        self.until(lambda: (self.folder / "pid").exists() and (self.folder / "pid").read_text())
        pid = int((self.folder / "pid").read_text())
        self.terminal.type("\x1a")
        self.terminal.expect(PROMPT)
        self.until(lambda: is_suspended(pid))
        self.terminal.type("fg\r")
        self.until(lambda: not is_suspended(pid))

        self.terminal.type("\x03")
        shown = self.terminal.expect(PROMPT)
        self.assertIn("1 of 3 finished, 1 stopped, 1 not started", shown)
        self.assertNotIn("third", shown)
        self.assertEqual(self.terminal.call("touch again; echo $?"), "0\r\n")
        shown = self.terminal.call(re.search(r"finish:\r\n +(.*)\r", shown)[1])
        self.assertIn("[line 3] third\r\n", shown)
        self.assertIn("a: 2 of 2 finished", shown)


class SweepOnPool(test_pool.Pool):
    def write_sweep(self, name, count, seconds):
        lines = (f"task {name}{n} {seconds} && echo $HOSTNAME\n" for n in range(count))
        (self.folder / f"{name}.txt").write_text("".join(lines))
        return f"dpengine run --gpus 1 --each {name}.txt"

    def test_sweep_fills_every_box_in_order_and_takes_turns(self):
        first = self.type(0, "n0", self.write_sweep("a", 12, "''"))
        self.until(lambda: len(self.starts()) == 6 and self.queue_on("n1") == ["a"])
        self.assertEqual(sorted(self.starts()), [f"a{n}" for n in range(6)])
        self.assertEqual(len(set(self.starts().values())), 6)

        second = self.type(1, "n1", self.write_sweep("b", 2, 0))
        self.until(lambda: all(self.queue_on(box) == ["a", "b"] for box in test_pool.BOXES))
        for n in range(2):
            (self.folder / f"end-a{n}").touch()
            self.until(lambda n=n: f"a{6 + n}" in self.starts())
        self.assertEqual(list(self.starts())[6:9], ["a6", "b0", "a7"])

        for n in range(12):
            (self.folder / f"end-a{n}").touch()
        output = self.finish(first)
        self.finish(second)
        for n in range(12):
            self.assertIn(f"[line {n + 1}] {self.starts()[f'a{n}'].split(':')[0]}\n", output)
        self.assert_no_gpu_was_booked_twice()

    def test_sweep_detached_is_cancelled_on_every_box(self):
        ids = self.finish(self.type(0, "n0", self.write_sweep("a", 9, "''") + " --detach"))
        self.assertEqual(len(ids.split()), 9)
        self.until(lambda: len(self.starts()) == 6)
        self.finish(self.type(0, "n0", "dpengine cancel a"))
        log = self.finish(self.type(0, "n0", "dpengine logs -f a"))
        self.assertIn("0 of 9 finished, 6 stopped, 3 not started", log)
        for box in test_pool.BOXES:
            self.until(lambda box=box: not self.call("on", box, "find /dev/shm -name 'dpengine*'"))


# It has only the fixture in common with the tests of pools.
for inherited in vars(test_pool.Pool):
    if inherited.startswith("test_"):
        setattr(SweepOnPool, inherited, None)
