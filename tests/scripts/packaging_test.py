"""The parts of installing that are quick to test. `make distcheck` has the rest."""

import os
import shutil
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

SCRIPTS = Path(__file__).resolve().parents[2] / "scripts"
USER = 'if [ "$1" = -u ]; then echo 1000; else echo students; fi'
ADMINISTRATOR = 'if [ "$1" = -u ]; then echo 1000; else echo students wheel; fi'
SUDO = '[ "$1" != -n ] || exit 1; echo sudo >>calls; exec "$@"'
INSTALLER = 'echo "${0##*/} $*" >>calls; : >installed'
APT = {"apt-get": INSTALLER, "dpkg-query": "case $* in *gcc) echo install ok installed;; esac"}
ON_DEBIAN = (
    "libc6-dev libyaml-dev libsqlite3-dev libjansson-dev libexpat1-dev libcmocka-dev sqlite3"
)
ON_ROCKY = "glibc-devel libyaml-devel sqlite-devel jansson-devel expat-devel libcmocka-devel sqlite"
NO_HEADER = r"In file included from <stdin>:3:\n    from a.h:1:\nyaml.h: No such file\n"
UNTIL_INSTALLED = f"[ -e installed ] || {{ printf '{NO_HEADER}' >&2; false; }}"


def dnf(release: str, installed: str = "gcc") -> dict[str, str]:
    rpm = f'case $* in -E*) echo "{release}";; *{installed}) ;; *) exit 1;; esac'
    return {"dnf": INSTALLER, "rpm": rpm}


class InScratch(unittest.TestCase):
    def setUp(self) -> None:
        self.folder = Path(tempfile.mkdtemp())
        self.addCleanup(shutil.rmtree, self.folder)


class Deps(InScratch):
    def deps(
        self, programs: dict[str, str], link: str = UNTIL_INSTALLED, mode: str = "install"
    ) -> tuple[int, str, list[str]]:
        """Runs where PATH has only these programs. Gives the status, the output and their calls."""
        folder = Path(tempfile.mkdtemp(dir=self.folder))
        for name in ("cat", "dirname", "env", "grep", "head", "sh", "uname"):
            (folder / name).symlink_to(str(shutil.which(name)))
        for name, text in {"sqlite3": "", "cc": link, **programs}.items():
            (folder / name).write_text(f"#!/bin/sh\n{text}\n")
            (folder / name).chmod(0o755)
        calls = folder / "calls"
        calls.touch()
        result = subprocess.run(
            [SCRIPTS / "deps", mode],
            cwd=folder,
            env={"PATH": str(folder), "TRY_LINK": "cat >source; cc"},
            capture_output=True,
            text=True,
        )
        return result.returncode, result.stdout + result.stderr, calls.read_text().splitlines()

    def test_root_installs_what_is_missing(self) -> None:
        rhel = f"codeready-builder-for-rhel-9-{os.uname().machine}-rpms"
        for programs, command in (
            (APT, f"apt-get install -y -qq --no-install-recommends {ON_DEBIAN}"),
            (dnf(""), f"dnf install -y {ON_ROCKY}"),
            (dnf("8"), f"dnf install -y --enablerepo=powertools {ON_ROCKY}"),
            (dnf("9"), f"dnf install -y --enablerepo=crb {ON_ROCKY}"),
            (dnf("9", "gcc|*redhat-release"), f"dnf install -y --enablerepo={rhel} {ON_ROCKY}"),
        ):
            status, _, calls = self.deps({**programs, "id": "echo 0"})
            self.assertEqual((status, calls[-1]), (0, command))

    def test_an_administrator_uses_sudo(self) -> None:
        status, _, calls = self.deps({**APT, "id": ADMINISTRATOR, "sudo": SUDO})
        self.assertEqual((status, calls[:2]), (0, ["sudo", "apt-get update -qq"]))

    def test_others_are_told_what_to_do(self) -> None:
        for programs, names in (
            (APT, ON_DEBIAN),
            ({**APT, "sudo": SUDO}, ON_DEBIAN),
            ({**dnf("8"), "sudo": SUDO}, f"--enablerepo=powertools {ON_ROCKY}"),
            ({}, "jansson-devel"),
        ):
            status, output, calls = self.deps({**programs, "id": USER})
            self.assertEqual((status, calls), (1, []))
            for text in (names, "yaml.h: No such file", "conda create", "make wheel"):
                self.assertIn(text, output)

    def test_libraries_from_elsewhere_will_do(self) -> None:
        self.assertEqual(self.deps({**APT, "id": "echo 0"}, link="true"), (0, "", []))

    def test_what_only_tests_need_stops_no_build(self) -> None:
        status, output, _ = self.deps({**APT, "id": USER}, link="! grep -q cmocka source")
        self.assertEqual(status, 0)
        self.assertIn("`make test` also needs cmocka", output)

    def test_a_check_installs_nothing(self) -> None:
        status, _, calls = self.deps({**APT, "id": "echo 0"}, mode="check")
        self.assertEqual((status, calls), (1, []))


class Portability(InScratch):
    def faults(self, body: str, *options: str) -> str:
        program = self.folder / "program"
        source = f"#include <stdlib.h>\n#include <yaml.h>\nint main(void) {{ {body}; }}"
        subprocess.run(
            ["cc", "-o", program, "-xc", "-", *options], input=source.encode(), check=True
        )
        command = [sys.executable, "-B", f"{SCRIPTS}/packaging/portability.py", "readelf"]
        result = subprocess.run([*command, program], capture_output=True, text=True)
        self.assertEqual(bool(result.returncode), bool(result.stderr))
        return result.stderr

    def test_each_fault_is_found(self) -> None:
        # The start-up code is left out, since it needs a newer glibc wherever there is one.
        bare = ("-nostartfiles", "-emain")
        self.assertEqual(self.faults("exit(0)", *bare), "")
        self.assertIn("needs libyaml", self.faults("yaml_get_version_string()", "-lyaml"))
        self.assertIn("libraries in /opt", self.faults("exit(0)", *bare, "-Wl,-rpath,/opt"))
        self.assertIn("does not load glibc", self.faults("return 0", "-nostdlib", "-emain"))
        # gettid came with glibc 2.30.
        self.assertIn("needs glibc 2.30", self.faults("int gettid(void); gettid()", *bare))


if __name__ == "__main__":
    unittest.main()
