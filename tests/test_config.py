import random
from pathlib import Path

import pytest

from nightloop.errors import UserError
from nightloop.state import config

FILE = Path("config.env")


def loaded(text, **flags):
    FILE.write_bytes(text.encode())
    return config.load(FILE, flags)


def test_precedence(monkeypatch):
    monkeypatch.setenv("LOOP_JOBS", "2")
    monkeypatch.setenv("LOOP_CLI", "claude")
    settings = loaded("LOOP_JOBS=1\nLOOP_CLI=gemini\nLOOP_PLANNER_MODEL=m\nLOOP_ALLOW_DIRTY=1\nX=1", jobs=3)
    assert (settings.jobs, settings.cli, settings.stages["planner"].model) == (3, "claude", "m")
    assert (settings.sources["LOOP_JOBS"], settings.sources["LOOP_CLI"]) == ("flag", "environment")
    assert settings.warnings == ("config.env, line 5: X is not a setting, and is ignored.",)


@pytest.mark.parametrize(
    "form",
    ["LOOP_CHECK={}", "\ufeffexport LOOP_CHECK='{}'\r\n", '# T\n\n\tloop_check = "{}" # c\n', "LOOP_CHECK=`{}`  \n"],
)
def test_typed_forms_keep_their_style(form):
    assert loaded(form.format("make é $HOME $(x)")).check == "make é $HOME $(x)"
    config.update(FILE, {"LOOP_CHECK": "new"})
    assert FILE.read_bytes().decode() == form.format("new").replace("`", "")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("LOOP_CHEK=x", "Did you mean LOOP_CHECK"),
        ("LOOP_JOBS=0", "1 or more"),
        ("LOOP_CLI=other", "one of codex"),
        ("LOOP_JOBS: 2", "NAME=value"),
        ('LOOP_CHECK=grep "a #b" c', "cuts"),
        ("LOOP_CHECK=make lint \\\n  test", "ends with its line"),
        ('LOOP_CHECK="make\nLOOP_SETUP=make deps"', "Close it"),
    ],
)
def test_mistakes_name_the_line(line, message):
    with pytest.raises(UserError, match=f"line 3: .*{message}"):
        loaded(f"# settings\n\n{line}\n")


def test_any_value_survives_an_update():
    chance = random.Random(1)
    loaded("# mine\nLOOP_CHECK=a # why\nLOOP_JOBS=2\n")
    for _ in range(100):
        value = "".join(chance.choices("a '\"\\#$`=\né", k=6)).strip()
        config.update(FILE, {"LOOP_CHECK": value})
        assert config.load(FILE).check == value
        assert FILE.read_text().endswith(" # why\nLOOP_JOBS=2\n")
