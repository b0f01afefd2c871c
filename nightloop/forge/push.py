"""Pushes one commit to one branch, and nothing else, whatever git's settings say."""

from typing import NamedTuple

from nightloop.errors import UserError
from nightloop.forge.target import Target
from nightloop.run.runtime import Runtime
from nightloop.system.git import Git, Reply
from nightloop.system.sandbox.probe import require_confinement
from nightloop.system.secrets.patterns import without_logins
from nightloop.system.text import excerpt, plain
from nightloop.system.workspace import hooks
from nightloop.system.workspace.dependencies import SetupFailed

_NOTHING_ELSE = ("--no-verify", "--no-follow-tags", "--recurse-submodules=no")
_SIGN_IN = "If git could not sign in, run `gh auth setup-git`, or load your SSH key with `ssh-add`."


class _Address(NamedTuple):
    """A remote can have several, and git pushes to each."""

    url: str
    default_branch: str
    commit: str  # Where our branch is there. Empty if it is new.


def refuse_default_branch(target: Target, *others: str) -> None:
    if target.branch in (target.base.default_branch, target.head.default_branch, *others):
        raise UserError(
            f"Nightloop never pushes {target.branch}, since pull requests merge into it. "
            "Work on a branch of its own: git switch -c night"
        )


def rehearse(target: Target, commit: str) -> list[_Address]:
    """Raises UserError if the push would be refused for a cause that shows without sending anything."""
    urls = target.repo.git("remote", "get-url", "--push", "--all", "--", target.remote).splitlines()
    addresses = [_look_at(target, url) for url in urls]
    refuse_default_branch(target, *(address.default_branch for address in addresses))
    _push(target, commit, "--dry-run")
    return addresses


def send(runtime: Runtime, target: Target, commit: str) -> bool:
    """Returns whether the remote lacked the commit."""
    behind = [address for address in rehearse(target, commit) if address.commit != commit]
    if not behind:
        return False
    if hooks.in_checkout(runtime.pool.config, "pre-push"):
        for address in behind:
            _run_hook(runtime, target, address, commit)
    # Git LFS uploads its files from that hook, where it has no credentials.
    if any((target.repo.common_dir / "lfs/objects").glob("*")):
        _require(_git(target).attempt("lfs", "push", target.remote, commit), "Git LFS could not upload its files")
    _push(target, commit)
    return True


def _git(target: Target) -> Git:
    settings = (f"remote.{target.remote}.mirror=false", "push.pushOption=", "advice.pushUpdateRejected=false")
    return Git(target.repo.top, {"GIT_TERMINAL_PROMPT": "0"}, settings)


def _look_at(target: Target, url: str) -> _Address:
    ref = f"refs/heads/{target.branch}"
    reply = _git(target).attempt("ls-remote", "--symref", "--", url, "HEAD", ref)
    _require(reply, f"git cannot reach the remote {target.remote}")
    rows = [line.split("\t") for line in reply.out.splitlines()]
    default = next((value for value, name in rows if name == "HEAD" and value.startswith("ref: ")), "")
    commit = next((value for value, name in rows if name == ref), "")
    return _Address(url, default.removeprefix("ref: refs/heads/"), commit)


def _push(target: Target, commit: str, *options: str) -> None:
    # A refspec that names both ends leaves push.default and the remote's own refspecs no say.
    remote, branch = target.remote, target.branch
    arguments = ("push", "--porcelain", *_NOTHING_ELSE, *options, "--", remote, f"{commit}:refs/heads/{branch}")
    reply = _git(target).attempt(*arguments)
    if reply.code and "\t[rejected]" in reply.out:
        raise UserError(
            f"{remote}/{branch} has commits that your branch lacks, and Nightloop never forces a push. "
            f"Take them in, and try again: git pull --no-rebase {remote} {branch}"
        )
    advice = "Settle that, and try again." if "\t[remote rejected]" in reply.out else _SIGN_IN
    _require(reply, f"The push of {branch} to {remote} was refused", advice)


def _require(reply: Reply, what: str, advice: str = _SIGN_IN) -> None:
    if reply.code:
        refusals = [line.rpartition("\t")[2] for line in reply.out.splitlines() if line.startswith("!")]
        said = plain(without_logins("\n".join([*refusals, reply.error]))).strip()
        raise UserError(f"{what}:\n{excerpt(said, 2000)}\n{advice}")


def _run_hook(runtime: Runtime, target: Target, address: _Address, commit: str) -> None:
    """The hook may run the night's code, so it runs where the checks do."""
    settings, ref = runtime.settings, f"refs/heads/{target.branch}"
    update = f"{ref} {commit} {ref} {address.commit or '0' * len(commit)}\n"
    require_confinement(runtime.sandbox)
    with runtime.pool.take() as workspace:
        try:
            workspace.prepare(commit)
        except SetupFailed as error:
            output = excerpt(error.output, 2000).rstrip()
            raise UserError(f"{error}\n{output}\nThe pre-push hook needs that set-up, so nothing was pushed.") from None
        with runtime.checks.turns.take("pre-push", alone=True, services=True):
            timeout = max(settings.stage_timeout, settings.verify_timeout)
            url, network = without_logins(address.url), runtime.checks.network
            result = hooks.run_pre_push(workspace, target.remote, url, update, timeout=timeout, network=network)
    if not result.ok or result.advice:  # Many hooks pass when they cannot read their rules.
        ending = f"took over {timeout:.0f} s" if result.ending == "timeout" else "did not pass"
        said = filter(None, [plain(excerpt(result.stdout, 4000)).strip(), result.advice, "Fix that, and try again."])
        raise UserError("\n".join([f"The pre-push hook {ending}, so nothing was pushed.", *said]))
