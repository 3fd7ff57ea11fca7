"""What pip calls to install from source (PEP 517). It drives make.

The files in this folder run on Rocky 8's Python 3.6, with nothing installed.
"""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import archives

# Not `make`'s own build folder, whose program may have been built for debugging.
BUILD = Path("build/pip")


def make_succeeds(build: Path, *arguments: str) -> bool:
    if not shutil.which("make"):
        sys.exit("Building dpengine needs make. Install that, or a wheel: see docs/install.md.")
    # The variables of a make that started pip are not meant for this one.
    environment = {name: value for name, value in os.environ.items() if name[:4] != "MAKE"}
    command = ["make", "-s", f"BUILD={build}", *arguments]
    return subprocess.call(command, env=environment) == 0


def make(build: Path, *arguments: str) -> None:
    if not make_succeeds(build, *arguments):
        sys.exit("dpengine could not be built here. A wheel needs no build: see docs/install.md.")


def build_native(folder: Path) -> Path:
    # A fresh folder, since make would not notice that the compiler or the libraries have changed.
    with tempfile.TemporaryDirectory() as temporary:
        build = Path(temporary)
        make(build, "check-deps")
        make(build, f"LDFLAGS={os.getenv('LDFLAGS', '')} -s")
        licences = archives.read_licences(None)
        return archives.write_wheel(folder, build / "dpengine", archives.NATIVE_TAGS, licences)


def build_wheel(
    wheel_directory: str, config_settings: object = None, metadata_directory: object = None
) -> str:
    if make_succeeds(BUILD, "wheel"):
        (wheel,) = BUILD.glob(f"{archives.NAME}-*.whl")
        return Path(shutil.copy(wheel, wheel_directory)).name
    print("Building with this machine's compiler and libraries instead.", flush=True)
    return build_native(Path(wheel_directory)).name


def build_editable(*arguments: object, **keywords: object) -> str:
    sys.exit("dpengine is a compiled program, so it cannot be editable. Leave out -e.")


def build_sdist(sdist_directory: str, config_settings: object = None) -> str:
    make(BUILD, "dist")
    return Path(shutil.copy(BUILD / f"{archives.NAME}.tar.gz", sdist_directory)).name
