"""The manual says what the product does."""

import re
import shlex
from dataclasses import fields

import click
import pytest

from nightloop import cli
from nightloop.state.settings import Settings
from support import ROOT, nightloop

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", ROOT / "backlog_guide.md", *sorted(ROOT.glob("docs/*.md"))]
COMMANDS = {name: text for section in cli.SECTIONS.values() for name, text in section.items()}


def command_rows():
    return [f"| `{name}` | {text} |" for name, text in COMMANDS.items()]


def setting_rows():
    rows = []
    for row in filter(lambda row: row.metadata, fields(Settings)):
        default = int(row.default) if isinstance(row.default, bool) else row.default
        choices = ", ".join(f"`{choice}`" for choice in row.metadata["choices"])
        meaning = row.metadata["meaning"] + (f" ({choices})" if choices else "")
        rows.append(f"| `{row.metadata['name']}` | {f'`{default}`' if default != '' else 'none'} | {meaning} |")
    return rows


def bootstrap():
    message = (ROOT / "agents/visible_bootstrap.md").read_text().strip()
    return message.replace("$nightloop", "nightloop").replace("$source", "SOURCE")


def test_every_command_and_setting_is_listed():
    lines = (ROOT / "docs/commands.md").read_text().splitlines()
    assert [row for row in command_rows() + setting_rows() if row not in lines] == []


def test_the_readme_has_the_message_to_paste():
    assert bootstrap() in (ROOT / "README.md").read_text()


def test_help_puts_the_main_commands_first_and_each_command_has_help():
    listed = re.findall(r"^  ([a-z][a-z-]*)  ", nightloop("--help").stdout, re.MULTILINE)
    assert listed[:3] == ["init", "run", "status"]
    assert all(cli.nightloop.get_command(click.Context(cli.nightloop), name).help for name in listed)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.+)", path.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", it).lower().replace(" ", "-") for it in headings]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_commands_in_examples_exist_with_those_options(page):
    text = page.read_text().replace("\\\n", " ")
    for line in re.findall(r"(?:^ *|`)(?:\S*/loop\.sh|nightloop) ((?!test)[a-z][^`\n|<>\\]*)", text, re.MULTILINE):
        name, *words = shlex.split(line, comments=True)
        command = cli.nightloop.get_command(click.Context(cli.nightloop), name)
        assert command, line
        commands = [command, *getattr(command, "commands", {}).values()]
        known = {option for it in commands for param in it.params for option in (*param.opts, *param.secondary_opts)}
        assert {word for word in words if re.fullmatch(r"--?[a-z][a-z-]*", word)} <= known, line


def test_the_guides_example_runs(project):
    example = re.search(r"```markdown\n(.*?)```", (ROOT / "backlog_guide.md").read_text(), re.DOTALL)[1]
    project.write({".loop-agent/backlog.md": example})
    project.run(i=0)
    assert project.tasks()["1.2"]["depends"] == ["1.1"]
