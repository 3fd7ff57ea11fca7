"""Times how quickly, and in how much memory, input past each limit is refused."""

import subprocess
import sys
from collections.abc import Iterator

from measure import measure, print_table, scratch

MIB = 1 << 20
FILE_LIMIT = 64 * MIB
MOST_SECONDS = 2
MOST_MIB = 512
HEAD = "name: r\njobs: [{name: a}]\n"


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


def cases() -> Iterator[tuple[str, str, str]]:
    """What is past a limit, the request, and words of the message that it must get."""
    yield "64 MiB file", HEAD + "#" * FILE_LIMIT, "64 MiB"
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


def main() -> int:
    program = sys.argv[1]
    rows: list[list[object]] = []
    with scratch(program) as folder:
        path = folder / "request.yaml"
        command = [program, "plan", str(path), "--dry-run", "--db", str(folder / "store.db")]
        for name, text, words in cases():
            path.write_text(text)
            said = subprocess.run(command, capture_output=True, text=True).stderr
            if words not in said:
                raise RuntimeError(f"{name}: the message lacks {words!r}:\n{said[:1000]}")
            timing = measure(command, runs=1, status=2)
            within = timing.wall_ms < 1000 * MOST_SECONDS and timing.peak_mib < MOST_MIB
            rows.append(
                [name, timing.wall_ms, timing.cpu_ms, timing.peak_mib, "yes" if within else "NO"]
            )
    target = f"Under {MOST_SECONDS} s and {MOST_MIB} MiB"
    print_table(
        "Refusing input past a limit", ["Limit", "Wall ms", "CPU ms", "Peak MiB", target], rows
    )
    return 0


if __name__ == "__main__":
    sys.exit(main())
