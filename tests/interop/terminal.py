"""An interactive bash on a pseudo-terminal, to type at as a user does."""

import fcntl
import os
import re
import select
import struct
import subprocess
import termios
import time

PROMPT = "ready> "
# The testbed starts its command in the background, where SIGINT is ignored.
SESSION = ["env", "--default-signal", "setsid", "--ctty", "--wait"]


class Terminal:
    def __init__(self, command, folder, env):
        self.master, self.slave = os.openpty()
        self.resize(30, 100)
        self.unread = ""
        self.shell = subprocess.Popen(
            [*SESSION, *command, "bash", "--norc", "--noediting", "-i"],
            cwd=folder,
            env=env | {"PS1": PROMPT, "TERM": "xterm"},
            stdin=self.slave,
            stdout=self.slave,
            stderr=self.slave,
        )
        self.expect(PROMPT)

    def close(self):
        os.close(self.master)
        os.close(self.slave)
        self.shell.wait(60)

    def resize(self, rows, columns):
        fcntl.ioctl(self.master, termios.TIOCSWINSZ, struct.pack("HHHH", rows, columns, 0, 0))

    def modes(self):
        return termios.tcgetattr(self.slave)

    def type(self, keys):
        os.write(self.master, keys.encode())

    def expect(self, pattern):
        """All that is shown up to the end of the next match."""
        deadline = time.monotonic() + 40
        while not (match := re.search(pattern, self.unread)):
            if not select.select([self.master], [], [], max(deadline - time.monotonic(), 0))[0]:
                raise AssertionError(f"{pattern!r} is not in {self.unread!r}")
            self.unread += os.read(self.master, 1 << 16).decode(errors="replace")
        shown, self.unread = self.unread[: match.end()], self.unread[match.end() :]
        return shown

    def call(self, line):
        """What is shown after the line itself, up to the next prompt."""
        self.type(line + "\r")
        return self.expect(PROMPT).removeprefix(line + "\r\n").removesuffix(PROMPT)
