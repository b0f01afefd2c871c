"""Where a branch goes: its remote, the repository that it merges into, and its pull requests so far."""

import re
from dataclasses import dataclass
from urllib.parse import quote, urlencode

import msgspec

from nightloop.errors import UserError
from nightloop.forge import gh
from nightloop.forge.gh import GhError, GitHubRepo
from nightloop.system.git import Repo

# The end of https://host/owner/project.git or of git@host:owner/project.git. A local path does not match.
_NAME_IN_URL = re.compile(r"(?!file:)(?:\w+://[^/]+/|[^/]+:/?)([\w.-]+/[\w.-]+?)(?:\.git)?/?")


class _End(msgspec.Struct):
    ref: str
    sha: str


class _User(msgspec.Struct):
    login: str


class PullRequest(msgspec.Struct):
    number: int
    url: str = msgspec.field(name="html_url")
    state: str
    head: _End
    base: _End
    user: _User | None = None
    merged_at: str | None = None


@dataclass(frozen=True)
class Target:
    repo: Repo
    branch: str
    remote: str  # The branch is pushed there.
    head: GitHubRepo  # The repository behind that remote, which may be a fork.
    base: GitHubRepo  # The one that has the pull request.
    pull_requests: list[PullRequest]  # The branch's, newest first.

    @property
    def open_pull_request(self) -> PullRequest | None:
        return next((it for it in self.pull_requests if it.state == "open"), None)

    def base_branch(self, chosen: str) -> str:
        existing = self.open_pull_request
        if existing and chosen not in ("", existing.base.ref):
            raise UserError(f"{existing.url} merges into {existing.base.ref}. Change that there, or leave out --base.")
        return existing.base.ref if existing else chosen or self.base.default_branch

    def base_commit(self, name: str) -> str:
        """The tip of that branch on GitHub, or else the last that was fetched of it."""
        try:
            tip = self.base.rest(f"branches/{quote(name, safe='')}")["commit"]["sha"]
        except GhError as error:
            if "HTTP 404" not in error.said:
                raise
            raise UserError(f"{self.base.name} has no branch {name}. Push it, or choose another base.") from None
        remotes = [it for it in _remotes(self.repo) if _name_of(self.repo, it).lower() == self.base.name.lower()]
        known = [tip, *(f"refs/remotes/{remote}/{name}" for remote in (*remotes, self.remote)), f"refs/heads/{name}"]
        if commit := next(filter(None, (self.repo.resolve(f"{it}^0") for it in known)), ""):
            return commit
        raise UserError(f"This clone does not have the branch {name} of {self.base.name}. Fetch it, and try again.")


def of(repo: Repo) -> Target:
    """For the branch that is checked out."""
    branch = repo.branch()
    if not branch:
        raise UserError("No branch is checked out. Switch to the night's branch, and try again.")
    remote = _push_remote(repo, branch)
    head = base = gh.repository(repo.top)
    if (name := _name_of(repo, remote, "--push") or _name_of(repo, remote)) and name.lower() != base.name.lower():
        head = gh.repository(repo.top, f"{base.host}/{name}")
    query = urlencode({"head": f"{head.owner}:{branch}", "state": "all", "per_page": 100})
    return Target(repo, branch, remote, head, base, msgspec.convert(base.rest(f"pulls?{query}"), list[PullRequest]))


def _remotes(repo: Repo) -> list[str]:
    return repo.git("remote").splitlines()


def _push_remote(repo: Repo, branch: str) -> str:
    """As git chooses, except that a branch which tracks another, such as upstream/main, does not follow it there."""
    remotes, config = _remotes(repo), repo.config
    if not remotes:
        raise UserError("This repository has no remote to push to. Add one: git remote add origin URL")
    tracks_itself = config.get(f"branch.{branch}.merge") == f"refs/heads/{branch}"
    chosen = (
        config.get(f"branch.{branch}.pushremote")
        or config.get("remote.pushdefault")
        or (tracks_itself and config.get(f"branch.{branch}.remote"))
        or (remotes[0] if len(remotes) == 1 else "origin")
    )
    if chosen not in remotes:
        raise UserError(f"There is no remote {chosen}. Name the one to push to: git config remote.pushDefault NAME")
    return chosen


def _name_of(repo: Repo, remote: str, *options: str) -> str:
    match = _NAME_IN_URL.fullmatch(repo.git("remote", "get-url", *options, "--", remote))
    return match[1] if match else ""
