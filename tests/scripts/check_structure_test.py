"""Shows each structure check passing on a small made-up tree, and failing when it is spoiled."""

import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

SCRIPT = Path(__file__).resolve().parents[2] / "scripts/check-structure.py"


def includes(*headers: str) -> str:
    return "".join(f'#include "{header}"\n' for header in headers)


def function(head: str, body: str = "") -> str:
    return f"{head}(void)\n{{\n    {body}\n}}\n"


SOUND = {
    "base/text.h": "#pragma once\nstruct text {\n    int length;\n};\nvoid text_add(void);\n",
    "base/text.c": includes("base/text.h")
    + function("static void grow", '// exit(1);\n    puts_later("time()", a->open(), b.read());')
    + function("void text_add", "int count = 0;\n    grow(count);"),
    "os/process.h": "",
    "os/process.c": includes("base/text.h") + function("void process_end", "kill(1, 0);"),
    "engine/plan.h": includes("base/text.h"),
    "engine/score/cost.h": includes("engine/plan.h"),
    "config/request.h": "",
    "config/request.c": includes("config/request/parts.h"),
    "config/request/parts.h": "",
    "config/request/job.c": includes("config/request.h"),
    "store/private/sql.h": "",
    "store/store.c": includes("store/private/sql.h"),
    "tests/store/sql_test.c": includes("store/private/sql.h"),
    "workflow/context.h": "",
    "workflow/context_store.c": includes("workflow/holds/lease.h"),
    "workflow/holds/lease.h": includes("workflow/context.h"),
    "workflow/run/run.h": includes("workflow/holds/lease.h"),
    "cuda/kernels/bodies.h": "#define RUN(name) name##_body()\n" + function("void fill_body"),
    "cli/main.c": "static void (*const TABLE[])(void) = {process_end};\n"
    + function("int main", 'text_add();\n    printf("done");'),
}

# For each check: files that are added or replaced, and a part of what the check must say.
FAULTS: dict[str, list[tuple[dict[str, str], str]]] = {
    "layers": [
        ({"os/a.c": includes("engine/plan.h")}, "os/ may not use engine/"),
        ({"config/a.c": includes("os/process.h")}, "config/ may not use os/"),
        ({"base/a.c": "#include <os/process.h>\n"}, "base/ may not use os/"),
        ({"workflow/holds/a.c": includes("workflow/run/run.h")}, "may not use workflow/run/"),
        ({"workflow/a.c": includes("workflow/holds/lease.h")}, "may not use workflow/holds/"),
        ({"cli/a.c": includes("store/private/sql.h")}, "cli/ may not use store/private/"),
        ({"tests/cli/a.c": includes("store/private/sql.h")}, "which is private"),
        ({"base/a.c": includes("../os/process.h")}, "no path of the product"),
        ({"engine/new/a.c": ""}, "engine/new/: has no row"),
    ],
    "circles": [
        (
            {"base/a.c": includes("base/b.h"), "base/b.c": includes("base/a.h")},
            "base/a.c includes base/b.h; base/b.c includes base/a.h",
        ),
        (
            {"cli/x/a.c": includes("cli/y/b.h"), "cli/y/c.c": includes("cli/x/d.h")},
            "cli/x/a.c includes cli/y/b.h; cli/y/c.c includes cli/x/d.h",
        ),
        ({"engine/plan.c": includes("engine/score/time.h")}, "plan.c includes engine/score/time.h"),
        ({"base/a.c": includes("os/clock.h")}, "base/a.c includes os/clock.h; os/process.c"),
        ({"config/request/parts.h": includes("config/request.h")}, "parts.h includes"),
    ],
    "tags": [
        ({"os/a.c": "struct text {\n};\n"}, "base/text.h:2: the tag text is also defined at os/a"),
        ({"os/a.c": "static const enum text { A } a;\n"}, "the tag text"),
    ],
    "headers": [
        ({"os/a.h": "int size(void);\n", "os/b.h": "long size(void);\n"}, "not compile together"),
        ({"os/a.h": "void json_string(int);\n"}, "not compile together"),
        ({"os/a.h": "#define SQLITE_OK 7\n"}, "not compile together"),
        ({"os/a.h": "size_t size(void);\n"}, "os/a.h: does not compile alone"),
    ],
    "calls": [
        ({"engine/a.c": "\nx = getenv(name);"}, "engine/a.c:2: uses getenv"),
        ({"base/a.c": "x = time(0);"}, "uses time"),
        ({"base/a.h": "void show(FILE *file);"}, "uses FILE"),
        ({"os/a.c": "strcpy(a, b);"}, "uses strcpy"),
        ({"cuda/a.c": "execvp(a, b);"}, "uses execvp, but only os/"),
        ({"cli/a.c": "waitpid(a, b, 0);"}, "uses waitpid, but only os/"),
        ({"store/a.c": 'puts("a");'}, "uses puts"),
        ({"config/a.c": "write(STDERR_FILENO, a, 1);"}, "uses STDERR_FILENO"),
        ({"workflow/audit/a.c": "terminal_open(stdout);"}, "uses stdout"),
    ],
    "unused": [
        ({"os/a.h": "void idle(void);\n", "os/a.c": function("void idle")}, "never uses idle"),
        ({"os/a.h": function("static inline void idle")}, "os/a.h:1: the program never uses idle"),
        ({"os/a.c": function("void f", "g();") + function("void g", "f();")}, "never uses g"),
        ({"os/a.c": function("void open")}, "never uses open"),
        ({"os/a.c": function("void length")}, "never uses length"),
        ({"os/a.c": function("void count")}, "never uses count"),
        ({"os/a.c": function("void other_body")}, "never uses other_body"),
        ({"os/a.c": function("void grow")}, "never uses grow"),
        (
            {"os/a.c": function("void idle"), "tests/os/a.c": function("int main", "idle();")},
            "never uses idle",
        ),
    ],
}


def run_checks(
    files: dict[str, str], *checks: str, rows: str = ""
) -> subprocess.CompletedProcess[str]:
    """`rows` is Python that adds to the script's tables."""
    script = SCRIPT.read_text().replace('if __name__ == "__main__":', f"{rows}\nif True:")
    with tempfile.TemporaryDirectory() as folder:
        for name, text in files.items():
            path = Path(folder, name)
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text)
        return subprocess.run(
            [sys.executable, "-c", script, *checks], cwd=folder, capture_output=True, text=True
        )


class StructureChecks(unittest.TestCase):
    def test_a_sound_tree_passes(self) -> None:
        result = run_checks(SOUND)
        self.assertEqual((result.returncode, result.stdout, result.stderr), (0, "", ""))

    def test_each_fault_is_found(self) -> None:
        for check, faults in FAULTS.items():
            for files, said in faults:
                with self.subTest(check=check, files=files):
                    result = run_checks(SOUND | files, check)
                    self.assertIn(said, result.stdout)
                    self.assertEqual(result.returncode, 1)

    def test_an_exception_covers_its_names_alone_and_must_be_needed(self) -> None:
        rows = 'EXCEPTIONS["store/a.c"] = ("stderr", "a reason")'
        for text, said in [
            ("say(stderr);", "^$"),
            ("say(stderr, stdout);", "^store/a.c:1: uses stdout, .*\n$"),
            ("", "needs no exception for stderr"),
        ]:
            result = run_checks(SOUND | {"store/a.c": text}, "calls", rows=rows)
            self.assertRegex(result.stdout + result.stderr, said)

    def test_a_kept_function_keeps_what_it_calls_and_must_be_unused(self) -> None:
        files = SOUND | {"os/a.c": function("void f", "g();") + function("void g")}
        kept = run_checks(files, "unused", rows='KEPT_FUNCTIONS["f"] = "a reason"')
        self.assertEqual(kept.returncode, 0)
        used = run_checks(SOUND, "unused", rows='KEPT_FUNCTIONS["text_add"] = "a reason"')
        self.assertIn("text_add is used", used.stdout)

    def test_checking_nothing_is_no_pass(self) -> None:
        self.assertEqual(run_checks({}).returncode, 2)
        self.assertEqual(run_checks(SOUND, "layer").returncode, 2)


if __name__ == "__main__":
    unittest.main()
