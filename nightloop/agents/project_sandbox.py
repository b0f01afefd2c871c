"""The sandbox as one project's settings shape it."""

import os
from contextlib import suppress
from pathlib import Path

from nightloop import providers
from nightloop.errors import UserError
from nightloop.state.project import Project, user_folder
from nightloop.state.settings import Settings
from nightloop.system.git import Repo
from nightloop.system.sandbox import Sandbox
from nightloop.system.workspace.worktreeinclude import secrets_to_hide


def make_sandbox(project: Project, settings: Settings) -> Sandbox:
    with suppress(OSError):
        user_folder().mkdir(mode=0o700, parents=True, exist_ok=True)
    if not (user_folder().is_dir() and os.access(user_folder(), os.W_OK)):
        raise UserError(f"Workspaces go in {user_folder()}, which cannot be written. Set XDG_DATA_HOME to move them.")
    secrets = []
    with suppress(UserError):  # a folder that is no repository yet ignores nothing
        secrets = secrets_to_hide(Repo(project.root))
    return Sandbox(
        confined=settings.risk_mode == "safe",
        writable=[project.root / Path(path).expanduser() for path in settings.sandbox_paths.split(":") if path],
        hidden=[project.state, user_folder(), *providers.private_paths(), *secrets],
    )
