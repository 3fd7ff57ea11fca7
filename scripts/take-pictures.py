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


def on_terminal(command, environment, folder):
    """What a command prints on a terminal, escapes and all."""
    ours, its = pty.openpty()
    termios.tcsetwinsize(its, (50, COLUMNS))
    subprocess.run(command, stdout=its, env=environment, cwd=folder, check=True)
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

    # The hosts that the sample leaves out are held by others, or out of service.
    cluster = SAMPLES / "clusters/h100-pods.yaml"
    free = re.search(r"hosts: gpu\[(.*)\]", (SAMPLES / "llama-405b.yaml").read_text())[1]
    ends = [int(number) for number in re.findall(r"\d+", free)]
    for i, (before, after) in enumerate(zip(ends[1:-1:2], ends[2::2], strict=True)):
        hosts = f"gpu[{before + 1:04}-{after - 2:04}]"
        job = f"{{name: w, tasks: {8 * (after - before - 2)}, hosts: '{hosts}'}}"
        run("plan", "-", "--cluster", cluster, input=f"name: other{i}\njobs: [{job}]")
        run("drain", f"gpu{after - 1:04}", "--reason", "repair")

    (work / "job.yaml").write_text(run("init", "llama-405b"))
    words = ["plan", "job.yaml"]
    printed = f"\033[2m$\033[0m dpengine {' '.join(words)}\n"
    printed += on_terminal([program, *words], environment, work)
    (work / "terminal.html").write_text(PAGE.format(COLUMNS, as_html(printed)))
    (work / "page.html").write_text(run("show", "llama-405b", "-o", "html"))
    box = run("plan", "-", "--dry-run", "-o", "html", input=run("init", "lab-box"))
    (work / "box.html").write_text(box)

    browser = Browser(work / "profile")
    try:
        for name in "page", "box":
            browser.open(work / f"{name}.html")
            browser.screenshot(pictures / f"{name}.png")
        browser.open(work / "terminal.html")
        box = browser.evaluate("document.querySelector('pre').getBoundingClientRect().toJSON()")
        browser.resize(int(box["width"]), int(box["height"]))
        browser.screenshot(pictures / "terminal.png")
    finally:
        browser.close()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        main(Path(sys.argv[1]).resolve(), Path(sys.argv[2]), Path(folder))
