import os
import re
import subprocess
import sys
import sysconfig
from pathlib import Path
from urllib.parse import unquote, urlsplit

import pytest
from markdown_it import MarkdownIt

from oddspike.cli.commands import commands

ROOT = Path(__file__).parents[2]
MANUAL = sorted(ROOT.glob("docs/**/*.md"))
PAGES = [*sorted(ROOT.glob("*.md")), *MANUAL, ROOT / "notebooks/README.md"]


def each(pages):
    return pytest.mark.parametrize(
        "page", list(pages), ids=lambda page: page.relative_to(ROOT).as_posix()
    )


def tokens(page):
    blocks = MarkdownIt().enable("table").parse(page.read_text("utf-8"))
    return [token for block in blocks for token in [block, *(block.children or [])]]


def run(page, folder):
    path = os.pathsep.join([sysconfig.get_path("scripts"), os.environ["PATH"]])
    return subprocess.run(
        [sys.executable, Path(__file__).with_name("run_page.py"), page],
        cwd=folder,
        env=os.environ | {"PATH": path, "MPLBACKEND": "agg"},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=1200,
    )


def anchors(page):
    """As GitHub makes them from headings."""
    found = tokens(page)
    titles = [found[i + 1].content for i, token in enumerate(found) if token.type == "heading_open"]
    return {re.sub(r"[^\w\- ]", "", title.lower()).replace(" ", "-") for title in titles}


def broken_links(page):
    broken = []
    for token in tokens(page):
        link = urlsplit(token.attrs.get("href") or token.attrs.get("src") or "")
        target = page.parent / unquote(link.path) if link.path else page
        lost = not target.exists() or (
            link.fragment and unquote(link.fragment) not in anchors(target)
        )
        if lost and not link.scheme:
            broken.append(link.geturl())
    return broken


def unknown_words(page):
    """The commands, options and scripts that a page names, but that do not exist."""
    unknown = []
    for token in tokens(page):
        if token.type not in ("fence", "code_inline"):
            continue
        code = token.content.replace("\\\n", " ")
        for name, rest in re.findall(
            r"^(?:\$ )?(?:uv run )?oddspike ([a-z]+)([^\n|&#]*)", code, re.M
        ):
            if name not in commands.commands:
                unknown.append(name)
                continue
            params = commands.commands[name].params
            known = {"--help", *(flag for p in params for flag in p.opts + p.secondary_opts)}
            unknown += [flag for flag in re.findall(r" \[?(--[\w-]+)", rest) if flag not in known]
        scripts = re.findall(r"\bbenchmarks/[\w/-]+\.\w+", code)
        unknown += [script for script in scripts if not (ROOT / script).exists()]
    return unknown


@each(page for page in MANUAL if {"sh", "python"} & {token.info.strip() for token in tokens(page)})
def test_examples_run(page, tmp_path):
    done = run(page, tmp_path)
    assert done.returncode == 0, done.stdout[-2000:] + done.stderr[-4000:]


@each(PAGES)
def test_links_lead_somewhere(page):
    assert broken_links(page) == []


@each(PAGES)
def test_commands_that_are_only_shown_exist(page):
    assert unknown_words(page) == []


def test_the_checks_find_faults(tmp_path):
    page = tmp_path / "page.md"
    page.write_text(
        "# A `title`\n[1](#a-title) [2](#none) ![3](none.png) `oddspike info --json --none`\n"
        "```python\nword = 'kept'\n```\n```console\n$ oddspike none\n```\n"
        "```python\nprint(word)\n```\n```sh\nfalse | true\ntrue\n```\n"
    )
    assert broken_links(page) == ["#none", "none.png"]
    assert unknown_words(page) == ["--none", "none"]
    done = run(page, tmp_path)
    assert (done.returncode, done.stdout) == (1, "kept\n")
    assert "page.md:12" in done.stderr
