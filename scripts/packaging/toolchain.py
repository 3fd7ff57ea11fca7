"""toolchain.py FOLDER: gathers all that the portable program is built from. It needs no root.

FOLDER gets conda/ with the compiler and glibc 2.28, include/ and lib/ with the four libraries as
static archives, and licenses/ with a folder for each package that ends up in the program.
"""

import json
import os
import platform
import shutil
import subprocess
import sys
from pathlib import Path
from typing import Iterable, List

GLIBC = "2.28"
MACHINE = platform.machine()
CONDA_PLATFORM = "linux-" + MACHINE.replace("x86_64", "64")
TARGET = f"{MACHINE}-conda-linux-gnu"
COMPILER = f"gcc_impl_{CONDA_PLATFORM}"
SYSROOT = f"sysroot_{CONDA_PLATFORM}"
CONDA_VERSIONS = {
    COMPILER: "14.4.0",
    f"binutils_impl_{CONDA_PLATFORM}": "2.46.1",
    SYSROOT: GLIBC,
    "expat": "2.8.5",
    "yaml": "0.2.5",
}
CONDA_FILES = {
    "expat": ["lib/libexpat.a", "include/expat.h", "include/expat_external.h"],
    "yaml": ["lib/libyaml.a", "include/yaml.h"],
}
# conda-forge has these two only as shared libraries. An archive names no version of glibc, so the
# linker either finds all that it needs in glibc 2.28 or fails.
DEBIAN_FILES = {
    "libjansson-dev": ["lib/*/libjansson.a", "include/jansson.h", "include/jansson_config.h"],
    "libsqlite3-dev": ["lib/*/libsqlite3.a", "include/sqlite3.h"],
}


def output_of(*command: str) -> str:
    result = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)
    return result.stdout.decode()


def copy_into(folder: Path, files: Iterable[Path]) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for file in files:
        shutil.copyfile(file, folder / file.name)


def copy_library(folder: Path, prefix: Path, patterns: List[str]) -> None:
    for pattern in patterns:
        files = list(prefix.glob(pattern.replace("*", f"{MACHINE}-linux-gnu")))
        if not files:
            sys.exit(f"{prefix} has no {pattern}")
        copy_into(folder / pattern.split("/")[0], files)


def find_conda() -> str:
    # Where they are shell functions, only the variables tell where the programs are.
    names = ["micromamba", "mamba", os.getenv("MAMBA_EXE"), "conda", os.getenv("CONDA_EXE")]
    for name in names:
        if name and shutil.which(name):
            return name
    sys.exit("The portable build needs micromamba, mamba or conda to fetch its compiler.")


def add_debian_package(folder: Path, name: str) -> None:
    root = Path("/")
    if output_of("dpkg-query", "-Wf", "${db:Status-Status}", name) == "installed":
        version = output_of("dpkg-query", "-Wf", "${Version}", name)
    else:
        root = folder / name
        root.mkdir()
        if subprocess.call(["apt-get", "-qq", "download", name], cwd=root):
            sys.exit(f"Cannot download {name}. Run `make deps` first.")
        (package,) = root.glob("*.deb")
        subprocess.check_call(["dpkg-deb", "--extract", package, root])
        version = output_of("dpkg-deb", "--field", str(package), "Version").strip()
    copy_library(folder, root / "usr", DEBIAN_FILES[name])
    licence = root / "usr/share/doc" / name / "copyright"
    copy_into(folder / "licenses" / f"{name}-{version}", [licence])


def add_conda_packages(folder: Path, conda: str) -> None:
    prefix = folder / "conda"
    create = [conda, "create", "-q", "-y", "-p", str(prefix), "--override-channels"]
    wanted = [f"{name}=={version}" for name, version in CONDA_VERSIONS.items()]
    # pip sets PYTHONPATH to hide installed packages from a build, and conda is one of them.
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    if subprocess.call([*create, "-c", "conda-forge", *wanted], env=environment):
        sys.exit(f"{conda} could not install {' '.join(wanted)} from conda-forge.")
    # All that this file adds to gcc's defaults is the environment's lib/, also as an rpath.
    (prefix / "lib/gcc" / TARGET / CONDA_VERSIONS[COMPILER] / "specs").unlink()

    # The compiler and glibc each put a little start-up code into the program.
    licences = {
        COMPILER: prefix / "share/licenses/gcc",
        SYSROOT: prefix / TARGET / "sysroot/usr/share/licenses/glibc",
    }
    for name in [*CONDA_FILES, *licences]:
        (record,) = prefix.glob(f"conda-meta/{name}-{CONDA_VERSIONS[name]}-*.json")
        unpacked = Path(json.loads(record.read_bytes())["extracted_package_dir"])
        source = licences.get(name, unpacked / "info/licenses")
        copy_into(folder / "licenses" / record.stem, source.iterdir())
        copy_library(folder, prefix, CONDA_FILES.get(name, []))


def use_old_strtoll(folder: Path) -> None:
    """From glibc 2.38 on, Jansson calls a strtoll that differs only in also reading 0b101."""
    objcopy = folder / "conda/bin" / f"{TARGET}-objcopy"
    rename = "--redefine-sym=__isoc23_strtoll=strtoll"
    subprocess.check_call([str(objcopy), rename, str(folder / "lib/libjansson.a")])


def main(folder: Path) -> None:
    if not shutil.which("dpkg-query"):
        sys.exit("The portable build needs Debian or Ubuntu, for their static SQLite and Jansson.")
    conda = find_conda()
    folder.mkdir(parents=True)
    for name in DEBIAN_FILES:
        add_debian_package(folder, name)
    add_conda_packages(folder, conda)
    use_old_strtoll(folder)


if __name__ == "__main__":
    main(Path(sys.argv[1]).absolute())
