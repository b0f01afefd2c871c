"""Stand-ins for the container engines."""

import json
import os
from types import SimpleNamespace

import pytest

ENGINE = """#!/bin/sh
echo "$*" >> "$0.calls"
case "$1 $2" in
"ps --quiet") cat "$0.ids" ;;
"container inspect") cat "$0.containers" ;;
"image inspect") cat "$0.images" ;;
esac
"""


@pytest.fixture(autouse=True)
def engines(tmp_path, home, monkeypatch):
    """Stand-ins for `docker` and `podman`, so that no test calls the real ones."""
    folder = tmp_path / "engines"
    folder.mkdir()
    for name in ("docker", "podman"):
        (folder / name).write_text(ENGINE)
        (folder / name).chmod(0o755)
    monkeypatch.setenv("PATH", f"{folder}:{os.environ['PATH']}")

    def show(containers, images=(), engine="docker"):
        (folder / f"{engine}.ids").write_text("4c01db0b339c\n" * len(containers))
        (folder / f"{engine}.containers").write_text(json.dumps(containers))
        (folder / f"{engine}.images").write_text(json.dumps(images))

    return SimpleNamespace(show=show, folder=folder)
