"""Writes the wheel and the tar file. The same files always give the same bytes.

archives.py FOLDER PROGRAM LICENSES   packs the portable program both ways
archives.py                           prints the metadata, for the source archive
"""

import base64
import gzip
import hashlib
import io
import re
import sys
import tarfile
import time
import zipfile
from pathlib import Path
from typing import Dict, List, Optional

from toolchain import GLIBC, MACHINE

Files = Dict[str, bytes]

VERSION = re.findall(r"^VERSION := (.*)", Path("Makefile").read_text("utf-8"), re.M)[0]
NAME = f"dpengine-{VERSION}"
TIMESTAMP = 1577836800  # 2020-01-01
NATIVE_TAGS = [f"linux_{MACHINE}"]
# Rocky 8 comes with pip 9, and pip knows the second tag only from 20.3 on.
PORTABLE_TAGS = [*NATIVE_TAGS, f"manylinux_{GLIBC.replace('.', '_')}_{MACHINE}"]


def read_licences(linked: Optional[Path]) -> Files:
    files = {"LICENSE": Path("LICENSE").read_bytes()}
    if linked:
        for file in sorted(linked.glob("*/*")):
            files[str(file.relative_to(linked))] = file.read_bytes()
    return files


def metadata(licences: Files) -> bytes:
    fields = [
        "Metadata-Version: 2.4",
        "Name: dpengine",
        f"Version: {VERSION}",
        "Summary: Decides which GPU each rank of a job runs on",
        "License-Expression: MIT",
        *(f"License-File: {name}" for name in licences),
        "Classifier: Operating System :: POSIX :: Linux",
        "Classifier: Programming Language :: C",
        "Description-Content-Type: text/markdown",
    ]
    return lines([*fields, ""]) + Path("README.md").read_bytes()


def lines(texts: List[str]) -> bytes:
    return "".join(f"{text}\n" for text in texts).encode()


def mode_of(name: str) -> int:
    return 0o755 if name.endswith("/dpengine") else 0o644


def record_line(name: str, content: bytes) -> str:
    digest = base64.urlsafe_b64encode(hashlib.sha256(content).digest()).decode().rstrip("=")
    return f"{name},sha256={digest},{len(content)}"


def write_wheel(folder: Path, program: Path, tags: List[str], licences: Files) -> Path:
    info = f"{NAME}.dist-info"
    files = {f"{NAME}.data/scripts/dpengine": program.read_bytes()}
    files.update((f"{info}/licenses/{name}", text) for name, text in licences.items())
    files[f"{info}/METADATA"] = metadata(licences)
    fields = ["Wheel-Version: 1.0", f"Generator: dpengine ({VERSION})", "Root-Is-Purelib: false"]
    files[f"{info}/WHEEL"] = lines(fields + [f"Tag: py3-none-{tag}" for tag in tags])
    record = [record_line(name, content) for name, content in files.items()]
    files[f"{info}/RECORD"] = lines([*record, f"{info}/RECORD,,"])

    path = folder / f"{NAME}-py3-none-{'.'.join(tags)}.whl"
    with zipfile.ZipFile(path, "w") as wheel:
        for name, content in files.items():
            entry = zipfile.ZipInfo(name, time.gmtime(TIMESTAMP)[:6])
            # pip makes a file executable only if its mode also says that it is a regular file.
            entry.external_attr = (0o100000 | mode_of(name)) << 16
            wheel.writestr(entry, content, zipfile.ZIP_DEFLATED)
    return path


def write_tar_file(folder: Path, program: Path, licences: Files) -> Path:
    top = f"{NAME}-linux-{MACHINE}"
    files = {f"{top}/dpengine": program.read_bytes()}
    files.update((f"{top}/licenses/{name}", text) for name, text in licences.items())

    path = folder / f"{top}.tar.gz"
    with gzip.GzipFile(path, "wb", mtime=0) as packed, tarfile.TarFile(None, "w", packed) as tar:
        for name, content in files.items():
            entry = tarfile.TarInfo(name)
            entry.size, entry.mode, entry.mtime = len(content), mode_of(name), TIMESTAMP
            tar.addfile(entry, io.BytesIO(content))
    return path


def main(folder: Path, program: Path, linked: Path) -> None:
    licences = read_licences(linked)
    print(write_wheel(folder, program, PORTABLE_TAGS, licences))
    print(write_tar_file(folder, program, licences))


if __name__ == "__main__":
    if sys.argv[1:]:
        main(*map(Path, sys.argv[1:]))
    else:
        sys.stdout.buffer.write(metadata(read_licences(None)))
