"""The one door to `gh`. It holds the user's sign-in, so Nightloop never handles a token."""

import json
import os
import shutil
import subprocess
import tempfile
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from nightloop.errors import UserError
from nightloop.system.text import one_line

_SECONDS = 120
_EXIT_SIGNED_OUT = 4
_WITH_ESCAPES = "--allow-escape-sequences"  # A new `gh` prints no coloured log without it. An old one refuses it.
# With these, `gh` would colour its JSON or print its requests.
_DROPPED = ("GH_FORCE_TTY", "CLICOLOR_FORCE", "GH_DEBUG", "DEBUG")


class GhError(UserError):
    def __init__(self, said: str, advice: str = "Fix that, and run the same command again.") -> None:
        self.said = one_line(said, 600).removeprefix("gh: ")
        super().__init__(f"gh failed: {self.said.rstrip('.')}. {advice}")


@dataclass(frozen=True)
class GitHubRepo:
    host: str
    name: str  # As in "owner/project".
    default_branch: str  # Empty while the repository has no commit.
    cwd: Path

    @property
    def owner(self) -> str:
        return self.name.partition("/")[0]

    def rest(self, path: str, method: str = "GET", body: Mapping[str, object] | None = None) -> Any:
        """`path` is below the repository's own."""
        return self._api(f"repos/{self.name}/{path}", method, body)

    def download(self, path: str) -> str:
        arguments = ("api", "--hostname", self.host, f"repos/{self.name}/{path}")
        try:
            return _run(self.cwd, *arguments)
        except GhError as error:
            if _WITH_ESCAPES not in error.said:
                raise
        return _run(self.cwd, *arguments, _WITH_ESCAPES)

    def nodes(self, query: str, *path: str, **variables: object) -> Iterator[Any]:
        """Every page of the list at `path` below `repository`. The query takes $owner, $name and $after."""
        variables |= {"owner": self.owner, "name": self.name.partition("/")[2], "after": None}
        while True:
            found = self._api("graphql", "POST", {"query": query, "variables": variables})["data"]
            for key in ("repository", *path):
                if not (found := found[key]):
                    return
            yield from filter(None, found["nodes"])
            if not found["pageInfo"]["hasNextPage"]:
                return
            variables["after"] = found["pageInfo"]["endCursor"]

    def _api(self, path: str, method: str, body: Mapping[str, object] | None) -> Any:
        # From a file, unlike from stdin, `gh` sends the body with its length, which some proxies insist on.
        with tempfile.NamedTemporaryFile("w") as file:
            json.dump(body, file)
            file.flush()
            given = ("--input", file.name) if body else ()
            return _parsed(_run(self.cwd, "api", "--hostname", self.host, "--method", method, path, *given))


def repository(cwd: Path, name: str = "") -> GitHubRepo:
    """By default, the one that `gh` itself would open a pull request in."""
    name = name or os.environ.get("GH_REPO", "")
    named = ("--", name) if name else ()
    found = _parsed(_run(cwd, "repo", "view", "--json", "url,nameWithOwner,defaultBranchRef", *named))
    default_branch = (found["defaultBranchRef"] or {}).get("name", "")
    return GitHubRepo(urlsplit(found["url"]).hostname or "", found["nameWithOwner"], default_branch, cwd)


def _run(cwd: Path, *arguments: str) -> str:
    if not shutil.which("gh"):
        raise UserError("gh is not installed. Get it from https://cli.github.com, and run `gh auth login`.")
    env = {name: value for name, value in os.environ.items() if name not in _DROPPED}
    try:
        done = subprocess.run(
            ["gh", *arguments], cwd=cwd, env=env, stdin=subprocess.DEVNULL, capture_output=True, timeout=_SECONDS
        )
    except subprocess.TimeoutExpired:
        raise GhError(f"it gave no answer in {_SECONDS} s", "Check the network, and try again.") from None
    out, error = done.stdout.decode(errors="replace"), done.stderr.decode(errors="replace")
    if done.returncode == _EXIT_SIGNED_OUT or (done.returncode and "HTTP 401" in error):
        raise UserError("gh is not signed in, or its token has expired. Run `gh auth login`, or set GH_TOKEN.")
    if done.returncode:
        # To a refused request GitHub may answer only "Validation Failed", with the cause in the body.
        raise GhError(f"{error} {out}" if "HTTP 422" in error else error)
    return out


def _parsed(text: str) -> Any:
    try:
        return json.loads(text)
    except ValueError:
        raise GhError(f"its answer is not JSON: {text[:200]}") from None
