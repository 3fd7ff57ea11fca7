"""Times how quickly, and in how much memory, input past each limit is refused.

Usage: limits.py PROGRAM [KIND]
"""

import os
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import chdir
from pathlib import Path

from measure import Command, measure, output, print_table, scratch

MIB = 1 << 20
FILE_LIMIT = 64 * MIB
MOST_SECONDS = 2
MOST_MIB = 512
HEAD = "name: r\njobs: [{name: a}]\n"
CLUSTER = "hosts: [{names: 'n[1-1000]', gpus: {count: 8}}]\n"

# What is past a limit, the file, and words of the message that it must get.
Case = tuple[str, str, str]


def job(keys: str) -> str:
    return f"name: r\njobs: [{{name: a, {keys}}}]\n"


def hosts(entries: str) -> str:
    return f"{HEAD}cluster:\n hosts:\n{entries}"


def alias_bomb(core: str, levels: int) -> str:
    lines = [f"x-0: &a0 {core}\n"]
    lines += [f"x-{i}: &a{i} [{f'*a{i - 1},' * 10}]\n" for i in range(1, levels + 1)]
    return HEAD + "".join(lines)


def merge_bomb() -> str:
    keys = ",".join(f"k{i}: 0" for i in range(100_000))
    return f"{HEAD}x-a: &a {{{keys}}}\nx-b: [{'{<<: *a},' * 1000}]\n"


def requests() -> Iterator[Case]:
    yield "nesting: 60 MiB of [", HEAD + "x-a: " + "[" * (60 * MIB), "64 levels"
    yield "nesting: 60 MiB of -", "- " * (30 * MIB), "64 levels"
    yield "nodes: one list", HEAD + "x-a: [" + "a," * (30 * MIB), "2 million"
    yield "nodes: 63 deep", HEAD + "x-a: " + "[" * 62 + "[]," * (20 * MIB), "2 million"
    keys = "".join(f"x-{i:028}: {i:028}\n" for i in range(1_000_001))
    yield "nodes: long keys", HEAD + keys, "2 million"
    anchors = "".join(f"- &a{i:024} a\n" for i in range(2_000_000))
    yield "nodes: all anchored", HEAD + "x-a:\n" + anchors, "2 million"
    yield "nodes: documents", "---\n" * (15 * MIB), "2 million"
    yield "%TAG lines", "".join(f"%TAG !t{i}! t\n" for i in range(1_000_000)) + "---\n", "%TAG"
    yield "alias bomb", alias_bomb("a", 40), "16 million"
    yield "alias bomb of text", alias_bomb("a" * (60 * MIB), 5), "256 MiB"
    yield "merge bomb", merge_bomb(), "16 million"
    yield "hosts: n[0-99999999999]", hosts(" - names: n[0-99999999999]\n"), "1,048,576"
    yield "hosts: a product", hosts(f" - names: {'n[0-9]' * 40}\n"), "1,048,576"
    entries = "".join(f" - names: r{i}n[1-2]\n" for i in range(524_289))
    yield "hosts: 524,289 pairs", hosts(entries), "1,048,576"
    yield "hosts: in a job", job("hosts: 'n[0-99999999999]'"), "1,048,576"
    rules = "".join(f"- {{match: /, hosts: 'n[{i}-1000000]'}}\n" for i in range(1, 1000))
    yield "hosts: in 999 rules", f"{HEAD}rules:\n{rules}", "8,388,608"
    yield "257 GPUs", hosts(" - {names: a, gpus: {count: 257}}\n"), "256"
    yield "ranks: a mesh", job("mesh: {shape: [65536, 65536]}"), "4,194,304"
    jobs = "".join(f"- name: j{i}\n" for i in range(660_000))
    yield "ranks: 660,000 jobs", f"name: r\njobs:\n{jobs}  tasks: 4194304\n", "4,194,304"
    tensor = "{name: w, shape: [4294967296, 4294967296], dtype: int8}"
    yield "size overflow", job(f"tensors: [{tensor}]"), "overflow"
    mesh = "mesh: {shape: [1000000], traffic: {d0: 1000000000000000}}"
    yield "cost overflow", job(mesh) + "cluster: {hosts: [{names: 'n[1-2]'}]}\n", "overflow"


def any_yaml() -> Iterator[Case]:
    yield "nesting", "[" * (60 * MIB), "64 levels"
    yield "alias bomb", alias_bomb("a", 40), "16 million"


def models() -> Iterator[Case]:
    yield from any_yaml()
    sizes = "model_type: llama, hidden_size: 16777216, vocab_size: 1, num_attention_heads: 1"
    model = f"{{{sizes}, intermediate_size: 16777216, num_hidden_layers: %d}}"
    yield "layers", model % 1025, "too large"
    yield "parameters", model % 1024, "past the limit"
    yield "no split fits", model.replace("16777216", "262144") % 1024, "no split"


def hostfiles() -> Iterator[Case]:
    yield "a line a rank", "n1\n" * (20 * MIB), "4,194,304"
    yield "lists", "n[1-1000]\n" * (6 * MIB), "4,194,304"
    yield "one list", "n[0-99999999999]\n", "1,048,576"
    yield "one word", "n" * (60 * MIB), "a name of more than"
    yield "a rankfile", "rank 0=n1\n" * (6 * MIB), "4,194,304"


def traces() -> Iterator[Case]:
    yield "columns", "gpus" + "," * (60 * MIB), "16384 fields"
    yield "an open quote", 'gpus,name\n1,"' + "a\n" * (30 * MIB), "quote"
    yield "rows", "gpus\n" + "1\n" * (30 * MIB), "4,194,304 jobs"
    yield "models", "gpus,model\n1," + "a|" * (30 * MIB), "1024 bytes"
    yield "ranks", "gpus,tasks\n4194304,2\n", "4,194,304"


def slurm() -> Iterator[Case]:
    yield "one list", "NodeName=n[0-99999999999]\n", "1,048,576"
    yield "lists", "".join(f"NodeName=r{i}n[1-1000]\n" for i in range(20_000)), "1,048,576"
    yield "a line a host", "".join(f"NodeName=n{i}\n" for i in range(3_000_000)), "1,048,576"
    yield "a file that includes itself", "Include input\n", "16 deep"


def kubernetes() -> Iterator[Case]:
    yield "nesting", '{"items": ' + "[" * (60 * MIB), "depth"
    node = '{"kind": "Node", "metadata": {"name": "n"}, "x": [%s0]}' % ("0," * (30 * MIB))
    yield "one node", f'{{"kind": "List", "items": [{node}]}}', "4 MiB"


def hwloc() -> Iterator[Case]:
    yield "nesting", '<topology version="2.0">' + "<object>" * (7 * MIB), "64 deep"
    entities = "".join(f'<!ENTITY e{i + 1} "{f"&e{i};" * 10}">' for i in range(20))
    yield (
        "entity bomb",
        f'<!DOCTYPE t [<!ENTITY e0 "a">{entities}]><topology a="&e20;"/>',
        "entities",
    )


def matrices() -> Iterator[Case]:
    names = [f"GPU{i}" for i in range(2_000_000)]
    yield "GPUs", " ".join(names) + "".join(f"\n{name} X SYS" for name in names), "256 GPUs"


def infiniband() -> Iterator[Case]:
    cable = '[1]\t"H-%016x"[1]\t\t# "n%d mlx5_0" lid 1 4xNDR\n'
    cables = "".join(cable % (i, i) for i in range(1_050_000))
    yield "a million loose cables", f'Switch\t65 "S-{1:016x}"\t\t# "leaf"\n{cables}', "cut off"


def aws() -> Iterator[Case]:
    instances = ",".join(
        f'{{"InstanceId":"i-{i:x}","NetworkNodes":["a"]}}' for i in range(1_100_000)
    )
    yield "hosts", f'{{"Instances": [{instances}]}}', "1,048,576"


def sweeps() -> Iterator[Case]:
    yield "lines", "a\n" * (30 * MIB), "100,000"
    yield "one line", "a" * (60 * MIB), "100,000"
    yield "one continued line", "a\\\n" * (20 * MIB), "100,000"


# Each kind of file, its cases, and the command that reads it as `input`.
KINDS: list[tuple[str, Callable[[], Iterator[Case]], str]] = [
    ("request", requests, "plan input --dry-run"),
    ("config.json", models, "init input"),
    ("hostfile", hostfiles, "grade job.yaml --cluster cluster.yaml --hostfile input"),
    ("trace", traces, "simulate input --cluster cluster.yaml"),
    ("pod template", any_yaml, "export r --to kubernetes --template input"),
    ("site's limits", any_yaml, "plan job.yaml --cluster cluster.yaml --dry-run"),
    ("sweep", sweeps, "run --gpus 1 --each input"),
    ("Slurm", slurm, "import slurm input"),
    ("Kubernetes", kubernetes, "import kubernetes input"),
    ("hwloc", hwloc, "import hwloc input"),
    ("nvidia-smi", matrices, "import nvidia-smi input"),
    ("InfiniBand", infiniband, "import infiniband input"),
    ("AWS", aws, "import aws input"),
]


def main() -> None:
    program, only = Path(sys.argv[1]).resolve(), "".join(sys.argv[2:])
    rows: list[list[object]] = []
    with scratch(program) as folder, chdir(folder):
        Path("job.yaml").write_text(HEAD)
        Path("cluster.yaml").write_text(CLUSTER)
        Path("site").mkdir()
        env = {
            "DPENGINE_DB": str(folder / "store.db"),
            "DPENGINE_CLAIMS_DIR": str(folder),
            "DPENGINE_SITE": str(folder / "site"),
        }
        output([program, "plan", "job.yaml", "--cluster", "cluster.yaml"], env)
        for kind, cases, words in (each for each in KINDS if only in each[0]):
            path = Path("site/limits.yaml" if kind == "site's limits" else "input")
            command: Command = [program, *words.split()]
            for name, text, expected in [("64 MiB", "#" * (FILE_LIMIT + 1), "64 MiB"), *cases()]:
                path.write_text(text)
                done = subprocess.run(command, env=os.environ | env, capture_output=True, text=True)
                if expected not in done.stderr:
                    raise RuntimeError(f"{kind}, {name}: no {expected!r} in:\n{done.stderr[:1000]}")
                timing = measure(command, runs=1, env=env, status=125 if "run" in command else 2)
                within = timing.wall_ms < 1000 * MOST_SECONDS and timing.peak_mib < MOST_MIB
                figures = [timing.wall_ms, timing.cpu_ms, timing.peak_mib]
                rows.append([kind, name, *figures, "yes" if within else "NO"])
            path.unlink()
    target = f"Under {MOST_SECONDS} s and {MOST_MIB} MiB"
    header = ["File", "Limit", "Wall ms", "CPU ms", "Peak MiB", target]
    print_table("Refusing input past a limit", header, rows)


if __name__ == "__main__":
    main()
