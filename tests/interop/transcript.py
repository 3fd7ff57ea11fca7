"""Types the commands of a page of the manual, and compares what they print with the page.

In a `console` block, a line with a prompt is a command, and the lines up to the next prompt are its
output. There, a line "…" stands for any lines, and "…" within a line for any text. A block after
the words "as `NAME`:" is saved as that file.
"""

import os
import re
import select
import shlex
import subprocess
import time
from dataclasses import dataclass

BLOCK = re.compile(r"(?:as `(\S+)`:\n\n)?^```(\w*)\n(.*?)^```", re.M | re.S)
PROMPT = re.compile(r"^(?:(\w+)@(\S+)[$#]|\$) ((?:.*\\\n)*.*)\n", re.M)
# Dates, times of day, ages, and the suffix of a name in Kubernetes.
VARYING = re.compile(r"\d{4}-\d\d-\d\d|\d\d:\d\d:\d\d|\b\d+[smh]( \d+[sm])?\b|(?<=-)\w{8}\b")
# These only look, and what they look at may still be on its way.
LOOKS = ("dpengine gpus", "dpengine logs", "dpengine status", "kubectl get pods")
END = b"\0"
SECONDS = 180


@dataclass
class Step:
    user: str | None
    hosts: list
    command: str
    output: str


def hosts_of(text):
    numbered = re.fullmatch(r"(\w+)\[(\d)-(\d)\]", text or "")
    if not numbered:
        return [text]
    return [f"{numbered[1]}{n}" for n in range(int(numbered[2]), int(numbered[3]) + 1)]


def steps_of(page):
    """A file is saved by whoever types the next command."""
    steps, saves = [], []
    for name, kind, text in BLOCK.findall(page):
        if name:
            saves.append(f"printf %s {shlex.quote(text)} >{name}")
        elif kind == "console":
            before, *parts = PROMPT.split(text)
            assert not before, f"output with no command: {before}"
            for at in range(0, len(parts), 4):
                user, hosts, command, output = parts[at : at + 4]
                steps += [Step(user, hosts_of(hosts), save, "") for save in saves]
                steps.append(Step(user, hosts_of(hosts), command, output))
                saves = []
    return steps


def plain_lines(text):
    return [" ".join(VARYING.sub("#", line).split()) for line in text.splitlines() if line.strip()]


def matches(shown, printed):
    pattern = "".join(
        r"(.*\n)*?" if line == "…" else re.escape(line).replace("…", ".*") + "\n"
        for line in plain_lines(shown)
    )
    return re.fullmatch(pattern, "".join(line + "\n" for line in plain_lines(printed)))


class Shell:
    """A bash that keeps its folder and variables from one command to the next."""

    def __init__(self, command, **options):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        self.process = subprocess.Popen(command, bufsize=0, **pipes, **options)

    def type(self, command):
        """Returns the exit status and both streams."""
        line = f"set -o pipefail; eval {shlex.quote(command)} </dev/null; printf '\\0%d\\0' $?\n"
        self.process.stdin.write(line.encode())
        printed = b""
        while printed.count(END) < 2:
            ready = select.select([self.process.stdout], [], [], SECONDS)[0]
            more = ready and os.read(self.process.stdout.fileno(), 65536)
            assert more, f"{command} did not end:\n{printed.decode()}"
            printed += more
        output, status, _ = printed.split(END)
        return int(status), output.decode()

    def follow(self, step):
        """Returns None, or what went wrong. Only a command that reports a failure may fail."""
        deadline = time.monotonic() + 20 * step.command.startswith(LOOKS)
        while True:
            status, printed = self.type(step.command)
            if matches(step.output, printed) and (not status or "failed" in step.output):
                return None
            if time.monotonic() >= deadline:
                return f"$ {step.command}\n{printed}[exit status {status}]"
            time.sleep(0.2)

    def close(self):
        self.process.communicate()
