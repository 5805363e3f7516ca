import csv
import html
import io
import json
import os
import re
import shutil
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

import mixwell
from mixwell.analysis.report import _estimates, render_report, render_unfinished
from mixwell.errors import Problem
from mixwell.schema.questions import SummaryOptions
from mixwell.schema.result import Estimate

LABEL = "<b id=x>男&amp;</b>"
MODEL = """# </pre><h1>not a heading</h1>
param `=a`[g] ~ normal(0, 5)
y ~ normal(`=a`[g], 1)"""
DATA = {"g": [LABEL, LABEL, "plain", "plain"], "y": [1.0, 2, 5, 6]}

# The report allows no scripts, so a page around it looks into it and writes down what it finds.
INSPECTOR = """<!doctype html><iframe src="/report" width="380" height="700"></iframe><output></output>
<script>
document.querySelector("iframe").onload = event => {
  const page = event.target.contentDocument, all = selector => [...page.querySelectorAll(selector)];
  document.querySelector("output").textContent = JSON.stringify({
    headings: all("h1, h2").map(h => h.textContent),
    names: all("tbody th").map(th => th.textContent),
    images: all("img").filter(img => img.naturalWidth > 0).map(img => img.id),
    model: page.querySelector("pre")?.textContent,
    markup: all("b, script").length,
    verdictColour: page.defaultView.getComputedStyle(page.querySelector("#verdict")).borderLeftColor,
    overflows: page.documentElement.scrollWidth > page.documentElement.clientWidth,
  });
};
</script>"""


def report_of(fit):
    status = "succeeded" if fit.converged else "unconverged"
    parts = {name: getattr(fit, name) for name in ("spec", "model", "data", "result", "draws")}
    return render_report(job_id="j1", status=status, **parts)


def test_separate_modes_are_shown():
    page = report_of(mixwell.sample("param x ~ mixture([0.3, 0.7], normal(-20, 1), normal(20, 1))", seed=1))
    rows = re.findall(r"<td>(.*?)</td>", page.split('id="modes"')[1].split("</table>")[0])
    assert [float(cell.replace("−", "-")) for cell in rows] == pytest.approx([0.7, 20, 0.3, -20], abs=0.04)


@pytest.fixture(scope="module")
def fit():
    return mixwell.sample(MODEL, DATA, seed=1)


@pytest.fixture(scope="module")
def page(fit):
    return report_of(fit)


def browse(pages, profile):
    """What Chromium finds once it has been served each page in turn, and the paths that it asked for."""
    chromium = (
        os.environ.get("MIXWELL_CHROMIUM") or shutil.which("chromium") or shutil.which("chromium-browser")
    )
    assert chromium, "install Chromium, or give its path in MIXWELL_CHROMIUM"
    asked = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append(self.path)
            self.send_response(200)
            self.send_header("Content-Type", "text/html")
            self.end_headers()
            self.wfile.write((pages.pop(0) if self.path == "/report" else INSPECTOR).encode())

    flags = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking"
    flags += " --disable-component-update --disable-sync --virtual-time-budget=10000 --dump-dom"
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        flags += " --no-sandbox"  # Chromium does not start as root without it.
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        try:
            command = [
                chromium,
                *flags.split(),
                f"--user-data-dir={profile}",
                f"http://127.0.0.1:{server.server_port}/",
            ]
            dom = subprocess.run(command, capture_output=True, text=True, timeout=60, check=True).stdout
        finally:
            server.shutdown()
    found = json.loads(html.unescape(re.search("<output>(.*)</output>", dom)[1]))
    return found, [path for path in asked if path != "/favicon.ico"]


@pytest.mark.browser
def test_in_a_browser_progress_turns_into_a_whole_report(page, tmp_path):
    running = render_unfinished(job_id="j1", status="running", fraction=0.4, phase="sampling")
    found, asked = browse([running, page], tmp_path)
    assert asked == ["/", "/report", "/report"]
    assert found == {
        "headings": ["Converged", "Summary", "Plots", "Warnings", "Model"],
        "names": [f"=a[{LABEL}]", "=a[plain]"],
        "images": ["histogram", "predictive", "trace", "pairs", "rank", "autocorrelation", "adaptation"],
        "model": MODEL,
        "markup": 0,
        "verdictColour": "rgb(0, 128, 93)",
        "overflows": False,
    }


def test_the_report_fetches_nothing_and_keeps_users_text_as_text(page):
    assert all(link.startswith(("data:", "#")) for link in re.findall('(?:src|href)="([^"]*)', page))
    assert re.findall("<h1>(.*)</h1>", page) == ["Converged"]
    assert html.escape(LABEL) in page
    assert 'class="bad"' not in page


def test_an_unconverged_report_says_so_first_and_marks_what_failed():
    fit = mixwell.sample({"formula": "y ~ 1"}, DATA, seed=1, draws=20)
    page = report_of(fit)
    assert page.index("<h1>Not converged</h1>") < page.index("<code>low_ess</code>") < page.index("<table")
    assert f'<td class="bad">{fit.result.summary[0].ess_bulk:.0f}</td>' in page
    assert "<code>Intercept</code>" in page
    assert fit.result.model_text in html.unescape(page)


def test_pages_without_a_result():
    running = render_unfinished(job_id="j1", status="running", fraction=0.409, phase="warm-up", problems=[])
    assert "40% done: warm-up" in running
    failed = render_unfinished(
        job_id="j1", status="failed", fraction=0, phase="done", problems=[Problem(detail=LABEL, line=3)]
    )
    assert f"Line 3: {html.escape(LABEL)}" in failed
    assert "refresh" in running
    assert "refresh" not in failed


@pytest.mark.parametrize(
    ("mean", "sd", "cells"),
    [
        (1234.56789, 0.012345, ["1,234.5679", "0.0123"]),
        (-1e-5, 2.5, ["0.00", "2.50"]),
        (-1.23456e-18, 1.5e-20, ["−1.2346e−18", "1.50e−20"]),
        (3.0, 0.0, ["3", "0"]),
        (None, None, ["–", "–"]),
    ],
)
def test_estimates_show_the_digits_that_their_sd_warrants(mean, sd, cells):
    row = Estimate(name="x", mean=mean, sd=sd, q5=0, q50=None, q95=None, mcse_mean=None)
    assert _estimates(row)[:2] == cells


def test_the_summary_as_csv_loses_no_digit_and_holds_no_formula(fit):
    rows = list(csv.DictReader(io.StringIO(fit.answer(SummaryOptions(), None, "csv").decode())))
    assert [row.pop("name") for row in rows] == [f"'=a[{LABEL}]", "'=a[plain]"]
    expected = [row.model_dump(exclude={"name"}) for row in fit.result.summary]
    assert [{field: float(cell) for field, cell in row.items()} for row in rows] == expected
