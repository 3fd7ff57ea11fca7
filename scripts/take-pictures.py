"""Takes the manual's pictures from the built program: take-pictures.py PROGRAM FOLDER"""

import html
import os
import pty
import re
import subprocess
import sys
import tempfile
import termios
from pathlib import Path

from browser import Browser

SAMPLES = Path(__file__).resolve().parent.parent / "samples"
COLUMNS = 92
STYLES = {
    "1": "font-weight: bold",
    "2": "color: #8590a3",
    "31": "color: #ff6b6b",
    "32": "color: #6fd18c",
    "33": "color: #f0c05a",
    "34": "color: #7fb0ff",
    "36": "color: #5fd0dc",
    "94": "color: #6ea3ff",
    "95": "color: #d38cf0",
}
PAGE = """<meta charset="utf-8"><body style="margin: 0; background: #151a22">
<pre style="margin: 0; padding: 16px 20px; width: {}ch; color: #dde3ec;
font: 14px/19px 'DejaVu Sans Mono'">{}</pre>"""


def on_terminal(command, environment):
    """What a command prints on a terminal, escapes and all."""
    ours, its = pty.openpty()
    termios.tcsetwinsize(its, (50, COLUMNS))
    subprocess.run(command, stdout=its, env=environment, cwd=SAMPLES.parent, check=True)
    os.write(its, b"\0")
    printed = b""
    while not printed.endswith(b"\0"):
        printed += os.read(ours, 65536)
    return printed[:-1].decode()


def as_html(printed):
    def span(match):
        style = "; ".join(STYLES[code] for code in match[1].split(";"))
        return f'<span style="{style}">{match[2]}</span>'

    return re.sub(r"\033\[([\d;]+)m(.*?)\033\[0m", span, html.escape(printed), flags=re.S)


def main(program, pictures, work):
    environment = {"TERM": "xterm", "DPENGINE_DB": work / "store.db", "DPENGINE_CLAIMS_DIR": work}

    def run(*words, **options):
        return subprocess.check_output([program, *words], env=environment, text=True, **options)

    # Others are at work on the cluster, and a few hosts are out of service.
    cluster = SAMPLES / "clusters/h100-24576.yaml"
    for i, first in enumerate(range(40, 3000, 370)):
        hosts = 24 + 11 * (i * 5 % 8)
        job = f"{{name: w, tasks: {8 * hosts}, hosts: 'h100-[{first:04}-{first + hosts - 1:04}]'}}"
        run("plan", "-", "--cluster", cluster, input=f"name: other{i}\njobs: [{job}]")
    run("drain", "h100-[0207,0333-0344,0701,1290-1291]", "--reason", "repair")

    words = ["plan", "samples/megatron-3d.yaml"]
    printed = f"\033[2m$\033[0m dpengine {' '.join(words)}\n"
    printed += on_terminal([program, *words], environment)
    (work / "terminal.html").write_text(PAGE.format(COLUMNS, as_html(printed)))
    (work / "page.html").write_text(run("show", "megatron-3d", "-o", "html"))

    browser = Browser(work / "profile")
    try:
        browser.open(work / "page.html")
        browser.screenshot(pictures / "page.png")
        browser.open(work / "terminal.html")
        box = browser.evaluate("document.querySelector('pre').getBoundingClientRect().toJSON()")
        browser.resize(int(box["width"]), int(box["height"]))
        browser.screenshot(pictures / "terminal.png")
    finally:
        browser.close()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        main(Path(sys.argv[1]).resolve(), Path(sys.argv[2]), Path(folder))
