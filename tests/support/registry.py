"""A package registry on disk."""

import io
import json
import os
import sys
import sysconfig
import tarfile
import zipfile
from pathlib import Path

import pytest


class Registry:
    """Packages on disk, so that the real installers need no network."""

    def __init__(self, folder):
        self.folder = folder

    def wheel(self, name, version="1.0", files=None, scripts=""):
        info = f"{name}-{version}.dist-info"
        files = (files or {f"{name}.py": f"VERSION = {version!r}\n"}) | {
            f"{info}/METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n",
            f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
            f"{info}/entry_points.txt": f"[console_scripts]\n{scripts}\n",
        }
        files[f"{info}/RECORD"] = "".join(f"{path},,\n" for path in (*files, f"{info}/RECORD"))
        with zipfile.ZipFile(self.folder / f"{name}-{version}-py3-none-any.whl", "w") as wheel:
            for path, text in files.items():
                wheel.writestr(path, text)

    def tarball(self, name):
        """Returns the dependency as package.json gives it. The package has a command of its name."""
        manifest = json.dumps({"name": name, "version": "1.0.0", "bin": {name: "cli"}})
        files = {"package.json": manifest, "index.js": f"module.exports = '{name}'", "cli": "#!/bin/sh\nexit $1\n"}
        with tarfile.open(self.folder / f"{name}.tgz", "w:gz") as archive:
            for path, text in files.items():
                entry = tarfile.TarInfo(f"package/{path}")
                entry.size, entry.mode = len(text), 0o755
                archive.addfile(entry, io.BytesIO(text.encode()))
        return f"file:{self.folder}/{name}.tgz"


@pytest.fixture
def registry(tmp_path, home, monkeypatch):
    registry = Registry(tmp_path / "registry")
    (registry.folder / "bin").mkdir(parents=True)
    (registry.folder / "bin/uv").symlink_to(Path(sys.executable).with_name("uv"))
    monkeypatch.setenv("PATH", f"{registry.folder}/bin:{os.environ['PATH']}")
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    monkeypatch.setenv("PIP_FIND_LINKS", str(registry.folder))
    monkeypatch.setenv("PIP_DISABLE_PIP_VERSION_CHECK", "1")
    (home / ".config/uv").mkdir(parents=True)
    (home / ".config/uv/uv.toml").write_text(f'no-index = true\noffline = true\nfind-links = ["{registry.folder}"]\n')
    (home / ".npmrc").write_text("offline=true\naudit=false\nfund=false\nupdate-notifier=false\n")
    for name in ("alpha", "beta"):
        registry.wheel(name)
    # Lends the real pytest, setuptools and pre-commit of this environment, but not the pip that it may have.
    (lent := registry.folder / "lent/site-packages").mkdir(parents=True)
    for entry in Path(sysconfig.get_path("purelib")).iterdir():
        if entry.name.partition("-")[0] != "pip":
            (lent / entry.name).symlink_to(entry)
    monkeypatch.setenv("LOOP_SANDBOX_READ", sysconfig.get_path("purelib"))
    scripts = "pytest = pytest:console_main\npre-commit = pre_commit.main:main"
    registry.wheel("devtools", files={"devtools.pth": f"{lent}\n"}, scripts=scripts)
    return registry
