"""Times `dpengine plan`, from start to exit, with the placement durably recorded."""

import shutil
import sys
from pathlib import Path

from measure import measure, output, print_table, scratch

SAMPLES = Path(__file__).resolve().parent.parent / "samples"


def time_sample(program: str, folder: Path, name: str, store: str) -> list[object]:
    """`store` is "new", "used" (by an earlier, released plan) or "held" (by this request)."""
    path, start = folder / "store" / "placements.db", folder / "start.db"
    env = {"DPENGINE_DB": str(path), "DPENGINE_CLAIMS_DIR": str(folder)}
    command = [program, "plan", str(SAMPLES / f"{name}.yaml")]

    shutil.rmtree(path.parent, ignore_errors=True)
    output(command, env)
    if store == "used":
        output([program, "release", "1"], env)
    shutil.copy(path, start)

    def reset() -> None:
        if store == "new":
            shutil.rmtree(path.parent)
        else:
            shutil.copy(start, path)
        output(["sync", "--file-system", folder])

    timing = measure(command, runs=21, before=reset, env=env)
    return [name, store, timing.wall_ms, timing.cpu_ms, timing.peak_mib]


def main(program: str) -> None:
    start_up = measure([program, "--version"], runs=101)
    rows: list[list[object]] = [
        ["(start-up alone)", "", start_up.wall_ms, start_up.cpu_ms, start_up.peak_mib]
    ]
    with scratch(program) as folder:
        rows += [time_sample(program, folder, "megatron-3d", store) for store in ("new", "held")]
        for sample in sorted(SAMPLES.glob("*.yaml")):
            rows.append(time_sample(program, folder, sample.stem, "used"))
    print_table(
        "A whole recorded `plan` of each sample (megatron-3d has 16,384 ranks)",
        ["Sample", "Store", "Wall ms", "CPU ms", "Peak MiB"],
        rows,
    )


if __name__ == "__main__":
    main(sys.argv[1])
