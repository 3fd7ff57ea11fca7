"""What a check adds to a plan. On stand-in GPUs, most of that is the interpreting of PTX.

Usage: checks.py PROGRAM STANDIN_FOLDER. Real GPUs are timed by `make gpu-test`.
"""

import sys
from pathlib import Path

from measure import measure, print_table, scratch

RUNS = 41
CPU_JOB = "name: j\njobs: [{{name: w, device: cpu{}}}]\n"
HUGE = ", tensors: [{name: t, shape: [1000000, 1000000], dtype: float32}]"
CASES = [
    ("a small job on the CPU", CPU_JOB.format(""), 0),
    ("4 TB of tensors on the CPU", CPU_JOB.format(HUGE), 0),
    ("1 stand-in GPU", "name: j\njobs: [{name: w}]\n", 1),
    ("8 stand-in GPUs", "name: j\njobs: [{name: w, tasks: 8}]\n", 8),
]


def main(program: str, standin: str) -> None:
    rows = []
    for name, request, gpus in CASES:
        with scratch(program) as folder:
            (folder / "job.yaml").write_text(request)
            env = {"DPENGINE_DB": str(folder / "store.db"), "DPENGINE_CLAIMS_DIR": str(folder)}
            if gpus:
                (folder / "machine").write_text(f"gpus {gpus} 81559 switch H100\n")
                env["STANDIN_MACHINE"] = str(folder / "machine")
                env["LD_LIBRARY_PATH"] = str(Path(standin).resolve())
            plan = [program, "plan", str(folder / "job.yaml")]
            without = measure([*plan, "--no-check"], runs=RUNS, env=env)
            checked = measure(plan, runs=RUNS, env=env)
            added = checked.wall_ms - without.wall_ms, checked.cpu_ms - without.cpu_ms
            rows.append([name, without.wall_ms, checked.wall_ms, *added, checked.peak_mib])
    header = ["plan of", "--no-check ms", "checked ms", "added ms", "added CPU ms", "peak MiB"]
    print_table("What the quick check adds", header, rows)


if __name__ == "__main__":
    main(*sys.argv[1:])
