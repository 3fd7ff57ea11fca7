"""Stands for the scripts in the manual's examples, by the name that it is given.

train.py keeps the stand-in driver's GPUs busy until it is stopped. eval.py ends at once, and fails
for seed 3. finetune.py loses its last GPU, and later resumes from its checkpoint.
"""

import contextlib
import fcntl
import os
import signal
import sys
from pathlib import Path

GPUS = os.environ["CUDA_VISIBLE_DEVICES"].split(",")


def edit_machine(change):
    with open(os.environ["STANDIN_MACHINE"], "r+") as machine:
        fcntl.flock(machine, fcntl.LOCK_EX)
        text = change(machine.read())
        machine.seek(0)
        machine.write(text)
        machine.truncate()


@contextlib.contextmanager
def computing():
    lines = "".join(f"process {n} {os.getpid()} 21000 compute\ngpu {n} busy 97\n" for n in GPUS)
    edit_machine(lambda text: text + lines)
    try:
        yield
    finally:
        edit_machine(lambda text: text.replace(lines, ""))


if sys.argv[0].endswith("eval.py"):
    if sys.argv[-1] == "3":
        sys.exit("ValueError: the loss is NaN")
    print("accuracy 0.91")
elif sys.argv[0].endswith("finetune.py"):
    if not Path("checkpoint").exists():
        Path("checkpoint").write_text("1000")
        print("step 1000: saved a checkpoint", flush=True)
        edit_machine(lambda text: f"{text}gpu {GPUS[-1]} flipped-bit\n")
        sys.exit("RuntimeError: CUDA error: an illegal memory access was encountered")
    print(f"resuming from step {Path('checkpoint').read_text()}")
else:
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(143))
    with computing():
        print("step 1: loss 10.9", flush=True)
        signal.pause()
