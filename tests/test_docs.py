"""The docs' links and options. tests/long/test_manual.py runs their commands."""

import re
import shlex

import pytest
from support.manual import PAGES, commands_of
from typer.main import get_command

from whosthat.cli import app


def anchors(page):
    titles = re.findall(r"(?m)^#+ (.*)", re.sub(r"(?s)```.*?```", "", page.read_text()))
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_leads_somewhere(page):
    links = re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text())
    assert links
    for file, anchor in links:
        target = page.parent / file if file else page
        assert target.exists() and (not anchor or anchor in anchors(target)), f"{file}#{anchor}"


def test_the_docs_show_every_command_and_only_options_that_exist():
    commands, text = get_command(app).commands, " ".join(page.read_text() for page in PAGES)
    assert [name for name in commands if f"whosthat {name}" not in text] == []
    for line in (line for page in PAGES for line in commands_of(page)):
        if line.startswith("whosthat "):
            _, name, *words = shlex.split(line.partition("&&")[0])
            known = {o for p in commands[name].params for o in p.opts + p.secondary_opts}
            assert {word for word in words if word.startswith("--")} <= known, line
