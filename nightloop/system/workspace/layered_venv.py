"""Builds a workspace's thin virtual environment, as a layer on one of the user's Python environments (its base).

The layer sees the packages of the base, but imports the project's code from the workspace. New installs go into the
layer, so the base is never changed.
"""

import json
import os
import re
import shlex
import shutil
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from nightloop.system.sandbox import Alias, Network, Policy, toolchains
from nightloop.system.workspace import mirror
from nightloop.system.workspace.config import WorkspaceConfig
from nightloop.system.workspace.interpreter import Interpreter
from nightloop.system.workspace.placement import Placement

_DESCRIBE = """
import sys
sys.path[:] = filter(None, sys.path)
import json, os, site, sysconfig
sites = [path for path in sys.path if path.endswith("-packages") and os.path.isdir(path)]
scripts = [sysconfig.get_path("scripts"), os.path.dirname(sys.executable)]
if site.ENABLE_USER_SITE:
    scripts.append(os.path.join(site.getuserbase(), "bin"))
print(json.dumps([sys.executable, sys.prefix, sys.base_prefix, sites, scripts]))
"""
# Installers write the second form where the interpreter's path is long or holds a space.
_SHEBANG = re.compile(rb"#!(/[^\n]*/python[\d.]*)(?: -\w+)*\n|#!/bin/sh\n'''exec' ([^\n]+) \"\$0\" \"\$@\"\n' '''\n")


def find(config: WorkspaceConfig, venv: Path | None = None) -> Interpreter | None:
    """Describes the Python of `venv`, or else the one on the user's PATH. Returns None if it does not start."""
    path = str(venv / "bin") if venv else config.env.get("PATH", "")
    if path not in config.interpreters:
        program = shutil.which("python", path=path) or shutil.which("python3", path=path)
        # It runs in the project's folder, so that a version manager such as pyenv picks the project's choice of Python.
        project = config.repo.top / config.repo.prefix
        policy = Policy(readable=(config.repo.top, *toolchains.behind([Path(program or "/")])))
        answer = _run(config, [program, "-c", _DESCRIBE], policy, project) if program else ""
        found = Interpreter(*json.loads(answer.splitlines()[-1])) if answer else None
        if found and found.virtual and config.is_fresh:  # The same Python, with nothing installed.
            found = replace(found, sites=[], scripts=[])
        config.interpreters[path] = found
    return config.interpreters[path]


def layer(config: WorkspaceConfig, base: Interpreter, venv: Path, place: Placement) -> bool:
    """Creates `venv` on top of `base`. Returns False if that Python cannot make a virtual environment."""
    venv.mkdir(parents=True)
    seen, python = place.seen(venv), Path(base.executable)
    if place.borrowed(python) != python and base.virtual:  # The layer is about to take its path.
        python = python.resolve() if python.is_symlink() else place.borrowed(python)
    policy = Policy(readable=(Path(base.base_prefix),), aliases=(Alias(venv, seen, writable=True),))
    policy |= place.borrowing([Path(base.prefix)])
    _run(config, [str(python), "-IBS", "-m", "venv", "--without-pip", str(seen)], policy, Path("/"))
    packages = next(venv.glob("lib/*/site-packages"), None)
    if not packages:
        return False
    # Python searches the folders that a .pth file lists, but does not read the .pth files inside them. So the user's
    # packages are found, while their editable installs, which lead to the checkout, are not.
    sites = [str(place.borrowed(Path(site))) if base.virtual else site for site in base.sites]
    (packages / "0-nightloop.pth").write_bytes(os.fsencode("\n".join(sites) + "\n"))
    # This file is read last, and moves the user's folders to the end of the search path. An editable install in the
    # layer then wins over a copy of the same package in the base.
    (packages / "~nightloop.pth").write_text(f"import sys; sys.path.sort(key={sites!a}.__contains__)\n")
    prefix = {base.prefix: str(place.borrowed(Path(base.prefix))) if base.virtual else base.prefix}

    def relocate(text: str) -> str:
        return config.checkout.relocate(text, place.seen_root, prefix)

    for file, text in base.editables().items():
        folder, name = os.path.split(file)
        if name.endswith(".pth"):
            # A relative path in a .pth file is relative to that file, so it is made absolute for the copy.
            text = re.sub(r"(?m)^(?!#|import[ \t]|/)(?=\S)", (folder + "/").replace("\\", "\\\\"), text)
        (packages / name).write_bytes(os.fsencode(relocate(text)))
    if base.virtual and base.sites:
        _copy_dist_info(base, packages, relocate)
    _copy_scripts(base, venv / "bin", seen / "bin/python")
    return True


def _copy_dist_info(base: Interpreter, packages: Path, relocate: Callable[[str], str]) -> None:
    """Copies the packages' metadata into the layer, if uv made the base.

    uv looks for installed packages only in the environment's own folder, and would otherwise install them all again.
    """
    if "\nuv = " not in (Path(base.prefix) / "pyvenv.cfg").read_text(errors="replace"):
        return
    for dist_info in Path(base.sites[0]).glob("*.dist-info"):
        shutil.copytree(dist_info, packages / dist_info.name)
        if (origin := packages / dist_info.name / "direct_url.json").exists():
            origin.write_bytes(os.fsencode(relocate(os.fsdecode(origin.read_bytes()))))


def _copy_scripts(base: Interpreter, folder: Path, python: Path) -> None:
    """Copies commands such as `pytest` into the layer, with their shebang changed to the layer's Python.

    The user's own copy names the user's Python, and so would not see this environment.
    """
    new_shebang = os.fsencode(f"#!/bin/sh\n'''exec' {shlex.quote(str(python))} \"$0\" \"$@\"\n' '''\n")
    base_python = os.path.realpath(base.executable)
    for script in (script for scripts in base.scripts for script in Path(scripts).glob("*")):
        new = folder / script.name
        if os.path.lexists(new) or not script.is_file() or not os.access(script, os.R_OK | os.X_OK):
            continue
        with script.open("rb") as file:
            shebang = _SHEBANG.match(file.read(2048))
        script_python = os.fsdecode(shebang[1] or shebang[2]).strip("\"'") if shebang else ""
        # A tool that pipx installed uses the same interpreter, but has its own environment, which it must keep.
        belongs_to_base = (
            os.path.realpath(script_python) == base_python
            and not (Path(script_python).parent.parent / "pyvenv.cfg").exists()
        )
        if shebang and (belongs_to_base or base.virtual):
            new.write_bytes(new_shebang + script.read_bytes()[shebang.end() :])
            new.chmod(0o755)
        elif base.virtual and script.parent == Path(base.scripts[0]):
            mirror.copy(str(script), str(new), script.stat())


def _run(config: WorkspaceConfig, argv: list[str], policy: Policy, cwd: Path) -> str:
    """Runs one of the user's Pythons and returns its output, or an empty string if it fails."""
    env = {name: value for name, value in config.env.items() if name != "PYTHONPATH"} | {"PYTHONDONTWRITEBYTECODE": "1"}
    policy = Policy(network=Network.NONE) | policy | config.outside
    result = config.sandbox.run(argv, policy, cwd=cwd, env=env, timeout=config.setup_timeout)
    return result.stdout.strip() if result.ok else ""
