"""Runs the examples of each documentation page in order, in an empty directory.

`python` and `sh` blocks run, and `console` blocks do not. A directive may follow the language:
`file=NAME` saves the block, `background` leaves it running, and `output` must equal the stdout of
the previous block. `localhost:9092` is replaced with the test broker's address.
"""

import contextlib
import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import pytest

import stream_bandit
from stream_bandit.engine import RejectionReason
from stream_bandit_connectors.config import SETTING_SPECS
from tests.support.processes import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
CODE_BLOCK_PATTERN = re.compile(r"^```(\w+) ?(.*)\n((?:.*\n)*?)```$", re.MULTILINE)
INTERPRETERS = {"python": [sys.executable, "-c"], "sh": ["bash", "-euo", "pipefail", "-c"]}
ENVIRONMENT = {**os.environ, "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}


def find_examples(page):
    blocks = CODE_BLOCK_PATTERN.findall(page.read_text())
    return [
        (language, directive, text)
        for language, directive, text in blocks
        if language in INTERPRETERS or directive
    ]


@pytest.mark.parametrize("page", [*filter(find_examples, PAGES)], ids=lambda page: page.name)
def test_the_examples_run(page, tmp_path, request):
    options = {"cwd": tmp_path, "env": ENVIRONMENT, "text": True}
    last_stdout = None
    with contextlib.ExitStack() as stack:
        for language, directive, text in find_examples(page):
            if "localhost:9092" in text:
                text = text.replace("localhost:9092", request.getfixturevalue("broker").address)
            if directive.startswith("file="):
                (tmp_path / directive.removeprefix("file=")).write_text(text)
            elif directive == "output":
                assert split_words(last_stdout) == split_words(text)
            elif directive == "background":
                command = [*INTERPRETERS[language], text]
                process = subprocess.Popen(command, process_group=0, **options)
                stack.callback(process.wait)
                stack.callback(os.killpg, process.pid, signal.SIGKILL)
            else:
                command = [*INTERPRETERS[language], text]
                result = subprocess.run(command, capture_output=True, timeout=200, **options)
                assert result.returncode == 0, f"{text}\n{result.stderr}"
                last_stdout = result.stdout


def split_words(text):
    """Ignore table borders and padding, which depend on the terminal's width."""
    return text.replace("─", "").split()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_relative_link_resolves(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            titles = re.findall(r"^#+ (.*)", target.read_text().lower(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", title).replace(" ", "-") for title in titles]


@pytest.mark.parametrize(
    ("page", "names"),
    [
        ("settings.md", [name.replace("_", "-") for name in SETTING_SPECS]),
        ("events.md", list(RejectionReason)),
        ("api.md", stream_bandit.__all__),
    ],
)
def test_the_reference_lists_every_public_name(page, names):
    text = (ROOT / "docs" / page).read_text()
    assert [name for name in names if not re.search(f"`{name}[`(]", text)] == []


def test_the_guarantees_warn_against_aborting_a_hanging_transaction():
    lines = (ROOT / "docs/guarantees.md").read_text().splitlines()
    [row] = [line for line in lines if "KAFKA-20734" in line]
    assert "Aborting it can lose committed writes" in row


def test_the_readme_lists_every_page():
    readme = (ROOT / "README.md").read_text()
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in readme] == []
