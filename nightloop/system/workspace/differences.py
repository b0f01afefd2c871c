"""The ways in which a workspace will not behave like the user's checkout, to be said before a run."""

import os

from nightloop.system.git import Repo


def of(repo: Repo) -> list[str]:
    notes = []
    hooks = repo.config.get("core.hookspath")
    if hooks and not (repo.top / os.path.expanduser(hooks)).exists():
        notes.append(
            f"core.hooksPath names {hooks}, which does not exist, so no commit hook runs unless "
            "set-up makes it. Generate it in your checkout (for husky, with `npm install`), or unset core.hooksPath."
        )
    if any(name.startswith("remote.") and name.endswith(".promisor") and repo.enabled(name) for name in repo.config):
        notes.append(
            "This is a partial clone. In a workspace, a command such as `git log -p` may fail on the history that you "
            "have not fetched. If a check needs it, fetch all with `git fetch --refetch --no-filter`."
        )
    if repo.enabled("core.sparsecheckout"):
        notes.append("Your checkout is sparse. Workspaces hold the whole tree, so checks see files that you do not.")
    return notes
