import os
import subprocess
import sys
from pathlib import Path

import pytest

from nightloop.system.workspace.dependencies import SetupFailed

UV_PROJECT = """\
[project]
name = "shop"
version = "1"
requires-python = ">=3.11"
dependencies = ["alpha", "devtools"]
[build-system]
requires = ["uv_build"]
build-backend = "uv_build"
"""
SOURCES = {
    ".gitignore": ".venv\n*.egg-info\n",
    "src/shop/__init__.py": "PRICE = 1\n",
    "tests/test_shop.py": "import alpha, shop\ndef test_price():\n    assert shop.PRICE == 2\n",
}
RAISE_PRICE = "echo 'PRICE = 2' > src/shop/__init__.py"


@pytest.fixture
def shop(bench, project, registry):
    project.commit(SOURCES | {"pyproject.toml": UV_PROJECT})
    return bench


@pytest.mark.parametrize("confined", [True, False])
def test_every_way_to_run_tests_imports_the_workspace(shop, project, confined):
    shop.user("uv sync -q && git add uv.lock && git commit -qm lock")
    before = shop.state(project.root / ".venv")
    shop.start(confined=confined)
    assert shop.fails("python -c 'import shop; assert shop.PRICE == 2'")
    assert shop.change(RAISE_PRICE) == ["src/shop/__init__.py"]
    shop.sh("pytest -q && .venv/bin/pytest -q && . .venv/bin/activate && python -m pytest -q")
    assert "alpha" not in shop.sh("uv sync --dry-run")
    shop.sh("uv run pytest -q && uv pip install beta && uv pip uninstall alpha")
    assert shop.state(project.root / ".venv") == before


def test_an_activated_environment_outside_with_an_editable_finder(bench, project, registry, tmp_path, monkeypatch):
    setup = "from setuptools import setup\nsetup(name='shop', packages=['shop'], package_dir={'shop': 'code'})\n"
    project.commit({"setup.py": setup, "code/__init__.py": "PRICE = 1\n", ".gitignore": "*.egg-info\n"})
    outside = tmp_path / "envs/shop"
    bench.user(f"uv venv -q {outside}")
    monkeypatch.setenv("VIRTUAL_ENV", str(outside))
    monkeypatch.setenv("PATH", f"{outside}/bin:{os.environ['PATH']}")
    bench.user("uv pip install -q devtools && uv pip install -q --no-build-isolation -e .")
    assert list(outside.glob("lib/*/site-packages/__editable__*finder.py"))
    before = bench.state(outside)
    bench.start(confined=False).change("echo 'PRICE = 2' > code/__init__.py")
    assert bench.sh("uv pip install -q beta && python -c 'import beta, shop; print(shop.PRICE)'") == "2"
    assert bench.state(outside) == before


@pytest.mark.parametrize("confined", [True, False])
def test_an_editable_install_in_a_global_python_never_leads_to_the_checkout(bench, project, registry, confined):
    project.commit({"pyproject.toml": "[project]\nname = 'shop'\n", "src/shop.py": "", "src/old.py": ""})
    packages = Path(bench.user("python3 -m site --user-site"))
    packages.mkdir(parents=True)
    (packages / "__editable__.shop.pth").write_text(f"{project.root}/src\n")
    script = packages.parents[2] / "bin/where"
    script.parent.mkdir()
    script.write_text(f"#!{bench.user('command -v python3')}\nimport shop\nprint(shop.__file__)\n")
    script.chmod(0o755)
    assert bench.user(str(script)) == f"{project.root}/src/shop.py"
    bench.start(confined=confined).change("rm src/old.py")
    assert bench.sh("where") == f"{bench.workspace.seen_root}/src/shop.py"
    assert bench.fails("python -c 'import old'")


def test_a_plain_install_of_the_project_does_not_hide_the_workspace(shop):
    shop.user("uv venv -q && uv pip install -q .")
    shop.start().change(RAISE_PRICE)
    shop.sh("pytest -q")


def test_a_plain_install_never_stands_in_for_one_that_fails(shop, home):
    shop.user("uv venv -q && uv pip install -q .")
    (home / ".config/uv/uv.toml").write_text("not TOML")
    with pytest.raises(SetupFailed):
        shop.start()


def test_search_paths_into_the_checkout_follow_the_workspace(bench, project, monkeypatch):
    project.commit({"lib/mine.py": ""})
    monkeypatch.setenv("PYTHONPATH", f"{project.root}/lib:{project.root}-other")
    assert bench.start(confined=False).sh("echo $PYTHONPATH") == f"{bench.root}/lib:{project.root}-other"


def test_an_undeclared_install_does_not_help_and_a_declared_one_does(bench, project, registry):
    project.commit({"requirements.txt": "alpha\n"})
    bench.start()
    assert bench.change("pip install -q beta && python -c 'import alpha, beta'") == []
    assert bench.fails("python -c 'import beta'")
    base = bench.commit
    assert bench.change("echo beta >> requirements.txt") == ["requirements.txt"]
    bench.sh("python -c 'import alpha, beta'")
    bench.workspace.prepare(base)  # the change was rejected
    assert bench.fails("python -c 'import beta'")
    assert subprocess.run([Path(sys.base_prefix) / "bin/python3", "-c", "import alpha"], capture_output=True).returncode


def test_a_newer_version_comes_before_the_users(bench, project, registry):
    project.commit({"requirements.txt": "alpha==1.0\n"})
    bench.user("uv venv -q && uv pip install -q alpha")
    registry.wheel("alpha", "2.0")
    bench.start().change("echo alpha==2.0 > requirements.txt")
    show = ".venv/bin/python -c 'import alpha; print(alpha.VERSION)'"
    assert (bench.sh(show), bench.user(show)) == ("2.0", "1.0")


def test_a_failing_installer_matters_only_when_something_is_missing(bench, project, registry):
    project.commit({"requirements.txt": "alpha\n-r private.txt\n"})
    bench.user("uv venv -q && uv pip install -q alpha && touch -t 200001010000 .venv/lib/*/site-packages")
    bench.start().sh("python -c 'import alpha'")
    with pytest.raises(SetupFailed) as failure:
        bench.change("echo nowhere > requirements.txt")
    assert "nowhere" in failure.value.output


def test_a_set_up_command_may_make_the_environment_itself(shop):
    shop.start(setup="uv venv && uv pip install -e .").change(RAISE_PRICE)
    assert shop.sh("echo $VIRTUAL_ENV") == f"{shop.workspace.seen_root}/.venv"
    shop.sh("pytest -q")


def test_files_that_an_install_generates_are_made_here_too(bench, project, registry, monkeypatch):
    monkeypatch.setenv("UV_NO_BUILD_ISOLATION", "1")
    setup = "version_file = open('_version.py', 'w').close()\n__import__('setuptools').setup(name='a', py_modules=[])"
    project.commit({"setup.py": setup, ".gitignore": "_version.py\n"})
    bench.user("uv venv -q && uv pip install -q devtools && uv pip install -q -e .")
    assert bench.start().change("python -c 'import _version'") == []
    bench.sh("python -c 'import _version'")


def test_a_folder_with_an_environment_of_its_own(bench, project, registry):
    project.commit({"backend/requirements.txt": "alpha\n", "docs/requirements.txt": "nowhere\n"})
    bench.user("cd backend && uv venv -q && uv pip install -q alpha")
    bench.start().change("echo beta >> backend/requirements.txt")
    bench.sh("cd backend && .venv/bin/python -c 'import alpha, beta'")
