"""Where this copy of Nightloop came from, as something that `uv tool install` or `pipx install` takes."""

import json
import re
from importlib import metadata
from urllib.parse import urlsplit

from nightloop import resources
from nightloop.system.git import Git


def source() -> str:
    clone = resources.AGENTS.parent
    if (clone / "loop.sh").exists():
        remote = Git(clone).attempt("config", "remote.origin.url").out.strip() if (clone / ".git").exists() else ""
        if scp_form := re.fullmatch(r"([^/:]+):(?!//)/?(.+)", remote):
            remote = f"ssh://{scp_form[1]}/{scp_form[2]}"
        return f"git+{_without_login(remote)}" if "://" in remote else str(clone)
    installed = metadata.distribution("nightloop")
    origin = json.loads(installed.read_text("direct_url.json") or "{}")
    if not origin:
        return f"nightloop=={installed.version}"
    url = _without_login(origin["url"])
    return f"git+{url}@{origin['vcs_info']['commit_id']}" if "vcs_info" in origin else url


def _without_login(url: str) -> str:
    """The message goes to a model, and a remote's address may hold a token."""
    parts = urlsplit(url)
    login, _, host = parts.netloc.rpartition("@")
    user = f"{login.partition(':')[0]}@" if login and parts.scheme == "ssh" else ""
    return parts._replace(netloc=user + host, query="").geturl()
