"""The sandbox as one project's settings shape it."""

import os
from contextlib import suppress
from pathlib import Path

from nightloop import providers
from nightloop.errors import UserError
from nightloop.state.project import Project, user_folder
from nightloop.state.settings import Settings
from nightloop.system.git import Repo
from nightloop.system.sandbox import Policy, Sandbox, gh_sign_in, grants, tool_settings, toolchains
from nightloop.system.secrets import Secrets, patterns
from nightloop.system.workspace import outside_paths, tool_caches, worktreeinclude
from nightloop.system.workspace.lent_git import LentGit
from nightloop.system.workspace.user_checkout import Checkout

_OWN_SECRETS = ("LOOP_NOTIFY_URLS",)
_LARGEST_SECRET_FILE = 100_000


def make_sandbox(project: Project, settings: Settings, repo: Repo | None = None) -> Sandbox:
    with suppress(OSError):
        user_folder().mkdir(mode=0o700, parents=True, exist_ok=True)
    if not (user_folder().is_dir() and os.access(user_folder(), os.W_OK)):
        raise UserError(f"Workspaces go in {user_folder()}, which cannot be written. Set XDG_DATA_HOME to move them.")
    with suppress(UserError):  # The folder may be no repository yet.
        repo = repo or Repo(project.root)
    checkouts = repo.checkouts if repo else [project.root]
    # A repository of dotfiles has the home folder for its checkout, and that is hidden in its own way.
    folders = [folder for folder in checkouts if not Path.home().resolve().is_relative_to(folder)]
    # The shell may have reached the checkout through a link, and then scripts may spell it that way too.
    here = Path(os.environ.get("PWD", "/"))
    folders += [path for path in (here, *here.parents) if path.resolve() in folders and path not in folders]
    return Sandbox(
        confined=settings.risk_mode == "safe",
        readable=_paths(project, "LOOP_SANDBOX_READ", settings.sandbox_read),
        writable=_paths(project, "LOOP_SANDBOX_PATHS", settings.sandbox_paths),
        project=[*folders, project.state, user_folder().resolve()],
        secrets=make_secrets(settings, repo),
    )


def make_secrets(settings: Settings, repo: Repo | None) -> Secrets:
    clis = providers.load_all()
    keys = [name for cli in clis for name in cli.key_names()]
    secrets = Secrets(os.environ, repo, passed=settings.passed, also_secret=[*keys, *_OWN_SECRETS, *settings.withheld])
    for cli in clis:
        secrets.learn(cli.stored_secrets(), f"{cli.name}'s sign-in")
    in_checkout = worktreeinclude.secrets_to_hide(repo) if repo else ()
    for file in (*tool_settings.files_with_credentials(), gh_sign_in.file(), *in_checkout):
        with suppress(OSError):
            if file.stat().st_size < _LARGEST_SECRET_FILE:
                _, found = patterns.without_credentials(file.read_text(errors="replace"))
                # A value such as ${NPM_TOKEN} only names the variable that holds the secret.
                secrets.learn((value for value in found if not value.startswith("${")), f"your {file.name}")
    return secrets


def in_users_folder(sandbox: Sandbox, cwd: Path, *, writable: bool) -> Policy:
    """For an agent that the user runs in a folder of their own. It reads the whole checkout, less its secret files."""
    if sandbox.confined and grants.is_too_wide(cwd):
        raise UserError(f"The sandbox never shows all of {cwd}. Run this in a project's folder.")
    # A hook that was planted in the git folder would run unconfined.
    policy = Policy(writable=(cwd,) if writable else (), readable=(cwd, cwd / ".git"))
    with suppress(UserError):
        repo = Repo(cwd)
        if not grants.is_too_wide(repo.top):
            policy |= Policy(readable=(repo.top, repo.common_dir), hidden=tuple(worktreeinclude.secrets_to_hide(repo)))
            policy |= toolchains.granting(outside_paths.of(Checkout(repo), os.environ))
            policy |= Policy(aliases=(LentGit(repo, "").config_alias(),))
    return policy | tool_caches.without_a_workspace(sandbox, user_folder())


def _paths(project: Project, setting: str, value: str) -> list[Path]:
    paths = [
        Path(os.path.normpath(project.root / os.path.expanduser(name.strip())))
        for name in value.split(":")
        if name.strip()
    ]
    for path in paths:
        if path.resolve() in (Path.home().resolve(), Path.home().resolve() / ".local"):
            raise UserError(
                f"{setting} names all of {path}, which holds your secrets. List the paths in it that are needed."
            )
    return paths
