#!/usr/bin/env python3
"""Checks the product's structure, as docs/architecture.md describes it. Run it at the root.

Usage: check-structure.py [CHECK...]. It prints a line for each fault. CC names the compiler.
It relies on clang-format's layout: a definition starts and ends in the first column.
"""

import os
import re
import shlex
import subprocess
import sys
from collections import defaultdict, deque
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path

# What each folder may include, besides its own files. "a/b" is the files directly in that folder,
# and "a/**" is those of a/ and of all its subfolders. A file with a row of its own follows that.
ENGINE = "base engine/**"
MODEL = "base engine engine/score engine/packing engine/solver/model"
FIND = f"{MODEL} engine/solver/find"
BELOW_WORKFLOW = f"{ENGINE} os config/** cuda/** store report/** workflow"
HOLDS = f"{BELOW_WORKFLOW} workflow/holds"
SLURM = f"{HOLDS} workflow/slurm"
AGENTS = f"{SLURM} workflow/agents"
POOL = f"{AGENTS} workflow/pool"
CHECK = f"{POOL} workflow/check"
PLAN = f"{CHECK} workflow/plan"
RUN = f"{PLAN} workflow/run"
MAY_INCLUDE = {
    "base": "",
    "os": "base",
    "engine": "base engine/score",
    "engine/score": "base engine",
    "engine/workload": "base engine",
    "engine/packing": "base engine engine/score",
    "engine/solver": "base engine engine/score engine/packing engine/solver/**",
    "engine/solver/model": "base engine engine/score engine/packing",
    "engine/solver/find/tiling": MODEL,
    "engine/solver/find": f"{MODEL} engine/solver/find/tiling",
    "engine/solver/improve/time": FIND,
    "engine/solver/improve": f"{FIND} engine/solver/improve/time",
    "engine/solver/relax": f"{FIND} engine/solver/improve",
    "engine/solver/explain": f"{FIND} engine/solver/relax",
    "engine/simulation": "base engine engine/score engine/packing engine/solver",
    "config": f"{ENGINE} config/request",
    "config/request": f"{ENGINE} config",
    "config/import": f"{ENGINE} config",
    "cuda": f"{ENGINE} os cuda/kernels",
    "cuda/kernels": ENGINE,
    "cuda/worker": f"{ENGINE} os cuda cuda/kernels",
    "store": f"{ENGINE} os store/private",
    "store/private": f"{ENGINE} os store",
    "report": f"{ENGINE} report/summary report/page",
    "report/summary": f"{ENGINE} report",
    "report/page": f"{ENGINE} report report/summary",
    "report/audit": f"{ENGINE} report report/summary",
    "report/export": f"{ENGINE} report",
    "workflow": BELOW_WORKFLOW,
    "workflow/holds": BELOW_WORKFLOW,
    "workflow/slurm": HOLDS,
    "workflow/context_store.c": SLURM,
    "workflow/agents": SLURM,
    "workflow/pool": AGENTS,
    "workflow/import.c": POOL,
    "workflow/check": POOL,
    "workflow/plan": CHECK,
    "workflow/plan/boxes": PLAN,
    "workflow/run": PLAN,
    "workflow/sweep": RUN,
    "workflow/audit": RUN,
    "cli": f"{RUN} workflow/sweep workflow/audit",
    "cli/commands": f"{RUN} workflow/sweep workflow/audit cli",
}

# Who may include a private folder from outside the product.
PRIVATE = {"store/private": ("tests/store/*", "tests/fuzz/store_*")}
OUTSIDE_PRODUCT = ("tests", "bench")
LIBRARY_HEADERS = ("jansson.h", "yaml.h", "sqlite3.h", "expat.h")


@dataclass(frozen=True)
class Ban:
    reason: str
    calls: str  # functions; each is a regular expression
    words: str = ""  # any other identifiers
    only_in: tuple[str, ...] = ("*",)
    not_in: tuple[str, ...] = ()


PRINTING_CALLS = "v?printf puts putchar perror psignal v?(err|warn)x?"
STANDARD_STREAMS = "stdout stderr STDOUT_FILENO STDERR_FILENO"
BANS = (
    Ban(
        "base/ and engine/ do no I/O, read no clock or environment, and never exit",
        calls=f"{PRINTING_CALLS} v?[fd]printf f(d|re)?open open(at|dir)? creat p?(read|write) "
        "f(read|write|puts|putc|gets) getline [lf]?stat access mmap socket "
        "(secure_)?getenv (set|unset|put)env gethostname getpid getrandom s?rand(om)? "
        "time clock clock_gettime gettimeofday localtime(_r)? mktime (u|nano)?sleep _?[eE]xit",
        words=f"{STANDARD_STREAMS} stdin FILE environ",
        only_in=("base/*", "engine/*"),
    ),
    Ban(
        "it is unsafe, so is banned",
        calls="strcpy strcat strncpy v?sprintf gets strtok atoi atol system popen",
    ),
    Ban(
        "only os/ starts, signals and waits for processes",
        calls="v?fork clone3? f?exec[lv]p?e? posix_spawnp? kill killpg sigqueue "
        "wait[34]? waitpid waitid",
        not_in=("os/*",),
    ),
    Ban(
        "workflow/, store/ and config/ return data and print nothing",
        calls=PRINTING_CALLS,
        words=STANDARD_STREAMS,
        only_in=("workflow/*", "store/*", "config/*"),
    ),
)

# A file, the banned identifiers that it may use, and why.
DESCRIPTORS = "STDOUT_FILENO STDERR_FILENO"
EXCEPTIONS = {
    "workflow/agents/channel.c": (DESCRIPTORS, "they name a launcher's streams, which it reads"),
    "workflow/pool/proxy.c": ("STDERR_FILENO", "a proxy's standard error is its wire"),
    "workflow/run/agent.c": ("STDERR_FILENO", "an agent's standard error is its wire"),
    "workflow/run/agent_streams.c": ("STDERR_FILENO", "it names one of a task's streams"),
    "workflow/run/leader_streams.c": (DESCRIPTORS, "it asks what kind of file each of them is"),
    "workflow/run/remote_command.c": (DESCRIPTORS, "they name ssh's streams"),
    "workflow/run/run_watch.c": ("STDOUT_FILENO", "it only polls for the reader's going"),
    "workflow/run/supervisor.c": (DESCRIPTORS, "they name the tasks' streams, which it reads"),
}

# Functions that the program does not call, and why they stay.
KEPT_FUNCTIONS: dict[str, str] = {}


@dataclass(frozen=True)
class Source:
    path: str
    code: str  # without comments and the insides of literals, but with every line break
    includes: list[str]

    def place(self, offset: int) -> str:
        line = self.code.count("\n", 0, offset) + 1
        return f"{self.path}:{line}"


Tree = dict[str, Source]
COMMENT_OR_LITERAL = re.compile(
    r"""//[^\n]*|/\*.*?\*/|"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*'""", re.S
)
NOT_A_MEMBER = r"(?<![\w.])(?<!->)"


def read_sources(folders: list[str]) -> Tree:
    tree = {}
    for path in sorted(path for folder in folders for path in Path(folder).rglob("*")):
        if path.suffix in (".c", ".h", ".cu"):
            text = path.read_text()
            code = COMMENT_OR_LITERAL.sub(lambda found: "\n" * found[0].count("\n") or " ", text)
            # -I. would find one of our headers between angle brackets too.
            named = re.findall(r'^\s*#\s*include\s*(?:"(.+?)"|<(.+?)>)', text, re.M)
            includes = [ours or other for ours, other in named if ours or Path(other).is_file()]
            tree[str(path)] = Source(str(path), code, includes)
    return tree


def matches(path: str, patterns: tuple[str, ...]) -> bool:
    return any(fnmatchcase(path, pattern) for pattern in patterns)


def is_within(folder: str, allowed: str) -> bool:
    return f"{folder}/".startswith(allowed[:-2]) if allowed.endswith("/**") else folder == allowed


def check_layers(tree: Tree) -> Iterator[str]:
    for folder in sorted({os.path.dirname(path) for path in tree} - MAY_INCLUDE.keys()):
        yield f"{folder}/: has no row in MAY_INCLUDE"
    for path, source in tree.items():
        folder = os.path.dirname(path)
        row = MAY_INCLUDE.get(path, MAY_INCLUDE.get(folder))
        for header in source.includes:
            target = os.path.dirname(header)
            if header not in tree:
                yield f"{path}: includes {header}, which is no path of the product from the root"
            elif row is not None and not any(is_within(target, a) for a in [folder, *row.split()]):
                yield f"{path}: includes {header}, but {folder}/ may not use {target}/"
    for path, source in read_sources(list(OUTSIDE_PRODUCT)).items():
        for header in source.includes:
            if not matches(path, PRIVATE.get(os.path.dirname(header), ("*",))):
                yield f"{path}: includes {header}, which is private"


def shortest_circle(uses: dict[str, dict[str, str]], start: str) -> list[str]:
    """The nodes from `start` round to `start`; empty if it is on no circle."""
    queue, seen = deque([[start]]), set()
    while queue:
        trail = queue.popleft()
        for node in uses.get(trail[-1], {}):
            if node == start:
                return [*trail, start]
            if node not in seen:
                seen.add(node)
                queue.append([*trail, node])
    return []


def circles(uses: dict[str, dict[str, str]]) -> Iterator[str]:
    reported: set[str] = set()
    for start in sorted(uses):
        if start not in reported and (circle := shortest_circle(uses, start)):
            reported.update(circle)
            steps = [uses[a][b] for a, b in zip(circle, circle[1:], strict=False)]
            yield f"a circle: {'; '.join(steps)}"


def part_of(folder: str, module: str) -> str:
    name, slash, _ = module.removeprefix(folder).partition("/")
    return folder + name + slash


def check_circles(tree: Tree) -> Iterator[str]:
    """Among modules, and among the parts of each folder.

    A module is x.c with x.h. A folder's parts are its modules and its subfolders, each taken whole.
    So a/b/c.c including a/d/e.h makes a/b/ use a/d/, and nothing in a/d/ may then lead back to
    anything in a/b/. The files of x/ may include x.h, which they implement.
    """
    modules: dict[str, dict[str, str]] = defaultdict(dict)
    parts: dict[str, dict[str, str]] = defaultdict(dict)
    for path, source in tree.items():
        for header in source.includes:
            user, used = os.path.splitext(path)[0], os.path.splitext(header)[0]
            if user == used:
                continue
            step = f"{path} includes {header}"
            modules[user].setdefault(used, step)
            if not user.startswith(f"{used}/"):
                folder = "".join(os.path.commonprefix([user, used]).rpartition("/")[:2])
                parts[part_of(folder, user)].setdefault(part_of(folder, used), step)
    yield from dict.fromkeys([*circles(modules), *circles(parts)])


def check_tags(tree: Tree) -> Iterator[str]:
    places = defaultdict(list)
    for source in tree.values():
        pattern = r"\b(?:struct|enum|union)\s+(?:__attribute__\(\(.*?\)\)\s+)?(\w+)\s*\{"
        for found in re.finditer(pattern, source.code):
            places[found[1]].append(source.place(found.start()))
    for tag, (first, *others) in sorted(places.items()):
        if others:
            yield f"{first}: the tag {tag} is also defined at {', '.join(others)}"


def compiler_errors(headers: list[str]) -> list[str]:
    compiler = shlex.split(os.environ.get("CC", "cc"))
    result = subprocess.run(
        [*compiler, "-std=c17", "-D_GNU_SOURCE", "-I.", "-Werror", "-fsyntax-only", "-xc", "-"],
        input="".join(f"#include <{header}>\n" for header in headers),
        capture_output=True,
        text=True,
        env={**os.environ, "LC_ALL": "C"},
    )
    errors = [line for line in result.stderr.splitlines() if "error: " in line]
    return (errors or [result.stderr.strip()]) if result.returncode else []


def check_headers(tree: Tree) -> Iterator[str]:
    headers = [path for path in tree if path.endswith(".h")]
    for error in compiler_errors([*LIBRARY_HEADERS, *headers])[:20]:
        yield f"the headers do not compile together: {error}"
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        results = pool.map(lambda header: compiler_errors([header]), headers)
        for header, errors in zip(headers, results, strict=True):
            if errors:
                yield f"{header}: does not compile alone: {errors[0]}"


def check_calls(tree: Tree) -> Iterator[str]:
    excused = set()
    for ban in BANS:
        choices = [rf"{call}(?=\s*\()" for call in ban.calls.split()] + ban.words.split()
        pattern = re.compile(rf"{NOT_A_MEMBER}(?:{'|'.join(choices)})\b")
        for path, source in tree.items():
            if not matches(path, ban.only_in) or matches(path, ban.not_in):
                continue
            for found in pattern.finditer(source.code):
                if path in EXCEPTIONS and found[0] in EXCEPTIONS[path][0].split():
                    excused.add((path, found[0]))
                else:
                    yield f"{source.place(found.start())}: uses {found[0]}, but {ban.reason}"
    for path, (names, _) in EXCEPTIONS.items():
        for name in names.split():
            if path in tree and (path, name) not in excused:
                yield f"{path}: needs no exception for {name}"


FUNCTION = re.compile(r"^(?P<head>[A-Za-z_][^;{}#]*?\))\n\{\n(?P<body>.*?)^\}", re.M | re.S)
PROTOTYPE = re.compile(r"^[A-Za-z_][^;{}#=]*\);", re.M)
FUNCTION_NAME = re.compile(r"\b(?!__attribute__)([a-z_]\w*)\(")
IDENTIFIER = re.compile(rf"{NOT_A_MEMBER}[A-Za-z_]\w*")
VARIABLE = re.compile(r"(?:\*|\b(?!return\b)\w+ +)(\w+)(?= *[=,;)[])")


def check_unused(tree: Tree) -> Iterator[str]:
    """Follows names from main(), and from all that is outside functions: tables and macros."""
    places: dict[str, str] = {}
    uses: dict[str, set[str]] = defaultdict(set)
    pending = ["main"]
    # The endings that each folder's macros join to names, as in name##_body.
    pasted: dict[str, list[str]] = defaultdict(list)
    for path, source in tree.items():
        functions = [
            (named[1], found)
            for found in FUNCTION.finditer(source.code)
            if (named := FUNCTION_NAME.search(found["head"]))
        ]
        # Two files may each have a static function of one name.
        private = {
            name: f"{path} {name}"
            for name, found in functions
            if "static" in found["head"].split() and not path.endswith(".h")
        }
        for name, found in functions:
            words = set(IDENTIFIER.findall(found["body"])) - set(VARIABLE.findall(found[0]))
            uses[private.get(name, name)].update(private.get(word, word) for word in words)
            if name not in private:
                places[name] = source.place(found.start())
        rest = VARIABLE.sub("", PROTOTYPE.sub("", FUNCTION.sub("", source.code)))
        pending += [private.get(word, word) for word in IDENTIFIER.findall(rest)]
        pasted[os.path.dirname(path)] += re.findall(r"##\s*(_\w+)", source.code)
    for name, place in places.items():
        if name.endswith(tuple(pasted[os.path.dirname(place)])):
            pending.append(name)

    reached: set[str] = set()

    def follow(names: list[str]) -> None:
        while names:
            if (name := names.pop()) not in reached:
                reached.add(name)
                names += uses.get(name, ())

    follow(pending)
    for name in sorted(KEPT_FUNCTIONS.keys() & places.keys() & reached):
        yield f"{places[name]}: {name} is used, so needs no row in KEPT_FUNCTIONS"
    follow(list(KEPT_FUNCTIONS))
    for name, place in places.items():
        if name not in reached:
            yield f"{place}: the program never uses {name}"


CHECKS: dict[str, Callable[[Tree], Iterator[str]]] = {
    "layers": check_layers,
    "circles": check_circles,
    "tags": check_tags,
    "headers": check_headers,
    "calls": check_calls,
    "unused": check_unused,
}


def main(names: list[str]) -> int:
    tree = read_sources(sorted({row.split("/")[0] for row in MAY_INCLUDE}))
    if not tree or not set(names) <= CHECKS.keys():
        print(f"{__doc__}The checks: {', '.join(CHECKS)}.", file=sys.stderr)
        return 2
    faults = dict.fromkeys(fault for name in names or CHECKS for fault in CHECKS[name](tree))
    for fault in faults:
        print(fault)
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
