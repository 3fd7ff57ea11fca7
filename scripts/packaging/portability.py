"""portability.py READELF PROGRAM...: fails unless glibc 2.28 is all that each program needs."""

import re
import subprocess
import sys
from typing import Iterator, List

from toolchain import GLIBC

GLIBC_LIBRARY = re.compile(r"(libc|libm|libdl|libpthread|librt|libutil|ld-linux[-\w]*)\.so\.\d")


def numbers(version: str) -> List[int]:
    return [int(part) for part in version.split(".")]


def faults(readelf: str, program: str) -> Iterator[str]:
    command = [readelf, "--wide", "--dynamic", "--version-info", program]
    listing = subprocess.check_output(command).decode()
    libraries = re.findall(r"\(NEEDED\).*\[(.*)\]", listing)
    if "libc.so.6" not in libraries:
        yield "does not load glibc, so could neither load the driver nor look up users"
    for library in libraries:
        if not GLIBC_LIBRARY.fullmatch(library):
            yield f"needs {library}"
    for version in sorted(set(re.findall(r"GLIBC_([\d.]+)", listing))):
        if numbers(version) > numbers(GLIBC):
            yield f"needs glibc {version}"
    for path in re.findall(r"\(R(?:UN)?PATH\).*\[(.*)\]", listing):
        yield f"looks for libraries in {path}"


if __name__ == "__main__":
    found = [f"{name} {fault}" for name in sys.argv[2:] for fault in faults(sys.argv[1], name)]
    sys.exit("\n".join(found) or None)
