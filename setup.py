"""Only a pip too old to read pyproject.toml runs this, such as the one in Rocky 8."""

import sys

sys.exit(
    "This pip can install dpengine's wheel, but is too old to build it. First run:\n"
    "    python3 -m pip install --user --upgrade pip"
)
