"""The manual is run: each page's python blocks, in order, as one script in an empty folder.

A fragment that cannot run is fenced as `py`.
"""

import os
import re
import runpy
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
import typer

from dabo.cli import build_app
from dabo.local_ray import loopback, loopback_environment

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
STARTS_RAY = re.compile(r"start_ray|ray\.init|tune\.run|Tuner|subprocess|dabo\.(cli|training)")


def name(page):
    return page.relative_to(ROOT).as_posix()


def fenced(page, *languages):
    """The page with every other line blanked, so that a traceback gives the page's line."""
    lines, language = [], None
    for line in page.read_text(encoding="utf-8").splitlines():
        if line.startswith("```"):
            language = line[3:].strip() if language is None else None
        lines.append(line if language in languages and not line.startswith("```") else "")
    return "\n".join(lines)


EXAMPLES = {name(page): code for page in PAGES if (code := fenced(page, "python")).strip()}


@pytest.mark.parametrize(
    "page", [page for page in EXAMPLES if not STARTS_RAY.search(EXAMPLES[page])]
)
def test_examples_run(page, tmp_path, monkeypatch):
    """In this process, which has paid for importing torch and Ray already."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MPLBACKEND", "agg")
    Path("page.py").write_text(EXAMPLES[page], encoding="utf-8")
    with loopback():
        runpy.run_path("page.py", run_name="__main__")


@pytest.mark.slow
@pytest.mark.parametrize("page", EXAMPLES)
def test_examples_run_in_a_process_of_their_own(page, tmp_path):
    (tmp_path / "page.py").write_text(EXAMPLES[page], encoding="utf-8")
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    with loopback_environment() as variables:
        environment = os.environ | variables | {"PATH": path, "MPLBACKEND": "agg"}
        environment.pop("RAY_ADDRESS", None)
        result = subprocess.run(
            [sys.executable, "page.py"],
            cwd=tmp_path,
            env=environment,
            capture_output=True,
            text=True,
        )
    assert result.returncode == 0, result.stderr[-4000:]


@pytest.mark.parametrize("page", PAGES, ids=name)
def test_commands_and_their_options_exist(page):
    commands = typer.main.get_command(build_app())
    script = fenced(page, "sh", "bash", "console").replace("\\\n", " ")
    for line in re.findall(r"^(?:\$ )?(?:\S*/)?dabo (.*)", script, re.MULTILINE):
        words, command, options = shlex.split(line, comments=True), commands, {"--help"}
        while words and words[0] in getattr(command, "commands", {}):
            command = command.commands[words.pop(0)]
        assert command is not commands or words == ["--help"], line
        for parameter in command.params:
            options |= {*parameter.opts, *parameter.secondary_opts}
        assert {word.split("=")[0] for word in words if word.startswith("--")} <= options, line


@pytest.mark.parametrize("page", PAGES, ids=name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\(([^)#:\s]*)(?:#([^)\s]*))?\)", fenced(page, None))
    for path, anchor in targets:
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor and target.suffix == ".md":
            headings = re.findall(r"^#+ (.*)", fenced(target, None), re.MULTILINE)
            anchors = [re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-") for text in headings]
            assert anchor in anchors, f"{path}#{anchor}"
