"""The user's git settings as commands in the sandbox see them: all but their credentials."""

import re
from collections.abc import Collection, Iterable
from typing import NamedTuple

from nightloop.system.git import Git
from nightloop.system.secrets import patterns

_SIGN_IN = r"credential\..*|sendemail\..*|imap\..*|http\..*(extraheader|cookiefile|sslkey)|core\.(sshcommand|askpass)"
# Signing needs a key, and so may a filter. Without the key, a test that makes a commit would fail.
_NEEDS_A_KEY = r"(commit|tag|push)\.gpgsign|tag\.forcesignannotated|filter\..*\.required"
# These describe the user's own git folder. What a file includes is listed along with it.
_LAYOUT = (
    r"include(if)?\..*|extensions\..*|index\..*|maintenance\..*|core\.(repositoryformatversion|bare|worktree"
    r"|sparsecheckout(cone)?|splitindex|fsmonitor|untrackedcache|ignorestat)"
)
_LEFT_OUT = re.compile(f"{_SIGN_IN}|{_NEEDS_A_KEY}|{_LAYOUT}", re.IGNORECASE | re.DOTALL)


class GitSetting(NamedTuple):
    name: str
    value: str


def harmless(git: Git, scopes: Collection[str]) -> list[GitSetting]:
    """The settings of those scopes, in order. A name may come several times."""
    listed = (GitSetting(name, value) for scope, name, value in git.settings() if scope in scopes)
    return [
        GitSetting(setting.name, patterns.without_logins(setting.value))
        for setting in listed
        if not (_LEFT_OUT.fullmatch(setting.name) or _is_credential(setting))
    ]


def as_file(settings: Iterable[GitSetting]) -> str:
    lines = []
    for name, value in settings:
        section, _, rest = name.partition(".")
        subsection, dot, key = rest.rpartition(".")
        lines += [f"[{section} {_quoted(subsection)}]" if dot else f"[{section}]", f"{key} = {_quoted(value)}"]
    return "".join(f"{line}\n" for line in lines)


def _is_credential(setting: GitSetting) -> bool:
    if patterns.without_logins(setting.name) != setting.name:  # As in `url.https://TOKEN@host.insteadOf`.
        return True
    value = patterns.without_logins(setting.value)
    # git-secrets lists Amazon's example keys as allowed.
    has_token = patterns.has_known_form(value) and "EXAMPLE" not in value
    key = setting.name.rpartition(".")[2]
    return has_token or (patterns.is_secret_name(key) and bool(patterns.secrets_in(key, value)))


def _quoted(text: str) -> str:
    return '"' + text.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n") + '"'
