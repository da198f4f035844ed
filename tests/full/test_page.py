"""The web page, in a real browser."""

import html
import json
import os
import re
import shutil
import subprocess

import pytest

# The page forbids scripts, so this one measures it from outside, in a frame.
OBSERVER = """
    <iframe src="report.html" style="width: WIDTHpx; height: 900px" onload="measure(this)"></iframe>
    <pre id="answer"></pre>
    <script>
    function measure(frame) {
      const page = frame.contentDocument, all = (query) => [...page.querySelectorAll(query)];
      const colour = (cell) => frame.contentWindow.getComputedStyle(cell).backgroundColor;
      answer.textContent = JSON.stringify({
        title: page.querySelector("h1").innerText,
        overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth,
        colours: [...new Set(all("#coverage td[class]").map(colour))].length,
        bars: all(".bar div").map((bar) => bar.getBoundingClientRect().width),
        curves: all("svg path").map((path) => path.getTotalLength()),
        foreign: all("img, script").length,
      });
    }
    </script>
"""


@pytest.mark.parametrize("width", [1200, 400])
def test_the_page_is_drawn(examples, project, width):
    name = "<img src=x>.fatbin"
    shutil.copy(next(examples.rglob("matmul*.fatbin")), name)
    project.write("report.html", project.run("inspect", name, "--html").stdout)
    observer = project.write("observer.html", OBSERVER.replace("WIDTH", str(width)))
    browser = shutil.which("chromium") or shutil.which("google-chrome")
    assert browser, "this test needs chromium on PATH"
    options = """
        --headless --disable-gpu --disable-quic --no-first-run --disable-background-networking
        --disable-component-update --disable-sync --allow-file-access-from-files --dump-dom
    """.split()
    options += [
        f"--user-data-dir={project.root / 'profile'}",
        *["--no-sandbox"] * (os.geteuid() == 0),
    ]
    command = [browser, *options, observer.as_uri()]
    dom = subprocess.run(command, capture_output=True, text=True, check=True, timeout=120).stdout
    seen = json.loads(html.unescape(re.search('<pre id="answer">(.*)</pre>', dom)[1]))
    assert (seen["title"], seen["foreign"], seen["overflow"], seen["colours"]) == (name, 0, 0, 3)
    assert len(seen["bars"]) == 10
    assert max(seen["bars"]) > 20
    assert [length > 256 for length in seen["curves"]] == [True] * 3
