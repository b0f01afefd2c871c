"""Asks Docker and Podman which containers are behind the machine's ports."""

import json
import os
import re
import shutil
from contextlib import suppress
from pathlib import Path
from typing import Any

from nightloop.system import process
from nightloop.system.network.origin import Origin, is_database

TIMEOUT_SECONDS = 3.0
# The programs that listen on a container's behalf.
FORWARDER = re.compile(r"docker|vpnkit|rootless|podman|conmon|pasta|slirp4netns|gvproxy|orbstack|limactl", re.I)
_COMPOSE = "com.docker.compose."


def by_port() -> dict[int, list[Origin]]:
    found: dict[int, list[Origin]] = {}
    for engine in filter(shutil.which, ("docker", "podman")):
        ids = _ask(engine, "ps", "--quiet").split()
        for container in _inspect(engine, "container", ids):
            with suppress(AttributeError, KeyError, TypeError, ValueError):  # One odd entry must not hide the others.
                origin = _origin(engine, container)
                for port in _ports(container):
                    found.setdefault(port, []).append(origin)
    return found


def _ports(container: dict[str, Any]) -> set[int]:
    if (container.get("HostConfig") or {}).get("NetworkMode") == "host":  # It publishes nothing, and listens itself.
        exposed = container["Config"].get("ExposedPorts") or {}
        return {int(name.removesuffix("/tcp")) for name in exposed if name.endswith("/tcp")}
    published = container["NetworkSettings"].get("Ports") or {}
    return {int(to["HostPort"]) for name in published if name.endswith("/tcp") for to in published[name] or ()}


def _origin(engine: str, container: dict[str, Any]) -> Origin:
    config = container["Config"]
    labels = config.get("Labels") or {}
    repository = re.split("[:@]", config["Image"].rpartition("/")[2])[0]
    # Docker Desktop reports a folder by its path in the virtual machine.
    paths = [
        mount["Source"].removeprefix("/host_mnt") for mount in container.get("Mounts") or () if mount["Type"] == "bind"
    ]
    if folder := labels.get(f"{_COMPOSE}project.working_dir"):
        # Compose names an image that it builds after the service. If the file gives a name, the image's labels tell.
        project, service = labels.get(f"{_COMPOSE}project", ""), labels.get(f"{_COMPOSE}service")
        if repository in (f"{project}-{service}", f"{project}_{service}") or _built(engine, container, project):
            paths.append(folder)
    return Origin(
        config["Image"],
        paths=[Path(os.path.realpath(path)) for path in paths],
        # The command gives away an image that is derived from a database's, under whatever name.
        database=is_database([repository, *map(os.path.basename, (config.get("Cmd") or [])[:1])]),
    )


def _built(engine: str, container: dict[str, Any], project: str) -> bool:
    images = _inspect(engine, "image", [container["Image"]])
    labels = (images[0]["Config"].get("Labels") or {}) if images else {}
    return labels.get(f"{_COMPOSE}project") == project or f"{_COMPOSE}image.builder" in labels


def _inspect(engine: str, kind: str, ids: list[str]) -> list[Any]:
    """The exit code is ignored: if a container has just gone, the others are still printed."""
    with suppress(ValueError, TypeError):
        return list(json.loads(_ask(engine, kind, "inspect", *ids))) if ids else []
    return []


def _ask(*argv: str) -> str:
    return process.run(argv, cwd=Path("/"), timeout=TIMEOUT_SECONDS).stdout
