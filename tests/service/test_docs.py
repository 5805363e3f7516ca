"""Runs the examples of the README and docs/ against a real service.

A page's `sh` blocks share one shell, and its `python` blocks one interpreter. On the line before a block,
`<!-- not run: WHY -->` leaves it out, and `<!-- refused -->` says that it shows an error answer.
"""

import os
import re
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest

from benchmarks.stack import PATIENCE_SECONDS, running_stack

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
ADDRESS = "localhost:8000"
_BLOCK = re.compile(
    r"^(?: *<!-- (?P<mark>refused|not run: .+?) -->\n+)? *```(?P<language>\w*)\n(?P<code>(?s:.*?))^ *```$",
    re.MULTILINE,
)
# In a pipeline or a substitution curl's status is easily lost, so each error answer also leaves a file.
_SHELL = """
set -eu
curl() { command curl --fail-with-body "$@" || { test $? = 22 && touch "$REFUSED"; }; }
expect() { if test -e "$REFUSED"; then rm "$REFUSED"; test $1 = refused; else test $1 = accepted; fi ||
  { echo "The block at line $2 should be $1." >&2; exit 1; }; }
set -o pipefail
"""


@dataclass
class Block:
    line: int
    code: str
    is_refused: bool

    @property
    def script(self):
        return f"{self.code}expect {'refused' if self.is_refused else 'accepted'} {self.line}\n"


def blocks(page, *languages):
    text = page.read_text()
    return [
        Block(text.count("\n", 0, found.start("code")) + 1, found["code"], found["mark"] == "refused")
        for found in _BLOCK.finditer(text)
        if found["language"] in languages and not (found["mark"] or "").startswith("not run")
    ]


def pages_with(*languages):
    return [pytest.param(page, id=page.name) for page in PAGES if blocks(page, *languages)]


@pytest.fixture(scope="module")
def own_service():
    """Not the shared one, since examples may delete every job."""
    with running_stack(webhooks=False) as stack:
        yield stack


@pytest.fixture
def run(own_service, tmp_path):
    shutil.copytree(ROOT / "examples", tmp_path / "examples", ignore=shutil.ignore_patterns("node_modules"))
    environment = os.environ | {
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
        "MIXWELL_URL": own_service.url,
        "MIXWELL_PORT": str(own_service.settings.port),  # A stray `mixwell serve` then fails at once.
        "MIXWELL_SEED": "1",
        "REFUSED": str(tmp_path / ".refused"),
    }

    def run(interpreter, script):
        hosts = set(re.findall(r"https?://([^/\s'\"]+)", script))
        assert hosts <= {ADDRESS}, "mark a block that names another host with <!-- not run: WHY -->"
        script = script.replace(ADDRESS, own_service.url.removeprefix("http://"))
        # A wait that suits a reader may not suit a busy machine.
        script = re.sub(r"wait=[1-9]\d+", f"wait={PATIENCE_SECONDS}", script)
        script = script.replace("/tmp/", f"{tmp_path}/")
        done = subprocess.run(
            [interpreter, "-c", script],
            cwd=tmp_path,
            env=environment,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            timeout=3 * PATIENCE_SECONDS,
            check=False,
        )
        assert done.returncode == 0, f"{done.stdout[-1500:]}\n{done.stderr[-1500:]}"
        # A 202 in place of a plot or a report is no error to curl.
        for file in tmp_path.glob("*.*"):
            assert not file.read_bytes().startswith(b'{"status":'), f"{file.name} needs `Prefer: wait`"
        assert not re.search(r'"status": ?"failed"', done.stdout), done.stdout

    return run


@pytest.fixture
def run_shell(run, request):
    if not (request.config.getoption("--all") or (shutil.which("curl") and shutil.which("jq"))):
        pytest.skip("needs curl and jq")
    return lambda chosen: run("bash", _SHELL + "".join(block.script for block in chosen))


@pytest.mark.parametrize("page", pages_with("sh", "bash", "shell"))
def test_shell_examples(page, run_shell):
    run_shell(blocks(page, "sh", "bash", "shell"))


def test_an_error_answer_is_noticed_wherever_it_hides(run_shell):
    code = f'echo "$(curl -s {ADDRESS}/v1/jobs/absent | jq .id)"\n'
    run_shell([Block(1, code, is_refused=True)])
    with pytest.raises(AssertionError, match="line 1 should be accepted"):
        run_shell([Block(1, code, is_refused=False)])


@pytest.mark.parametrize("page", pages_with("python"))
def test_python_examples(page, run):
    run(sys.executable, "\n".join(block.code for block in blocks(page, "python")))


def prose_of(page):
    return _BLOCK.sub("", page.read_text())


def anchors_of(page):
    headings = re.findall(r"^#+ (.*)", prose_of(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"`[^`\n]*`", "", prose_of(page))
    for path, anchor in re.findall(r"\]\((?!\w+:)([^)#\s]*)#?([^)\s]*)\)", prose):
        target = page.parent / (path or page.name)
        assert target.exists(), path
        assert not anchor or anchor in anchors_of(target), f"{path}#{anchor}"
