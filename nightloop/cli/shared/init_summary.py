"""All that `init` does beyond its four questions, on one summary to confirm."""

from collections.abc import Sequence

from nightloop.cli.shared.dialogue import Dialogue, pick, say
from nightloop.errors import UserError
from nightloop.gates import secrets
from nightloop.setup import gitignore, repository
from nightloop.state.project import Project
from nightloop.system.git import Repo
from nightloop.system.text import one_line, some
from nightloop.system.workspace import worktreeinclude

Row = tuple[str, str]  # A row with no text is not shown.
_NAMES_SHOWN = 40


def of_the_repository(project: Project, repo: Repo, branch: str, docs: Sequence[str], named: bool) -> list[Row]:
    files = repository.Files(project.root)
    patterns = gitignore.usual(project.root, files.tracked, files.untracked)
    kept_out = [path for path in files.untracked if secrets.is_secret_file(path)]
    kept_out += [it.path for it in worktreeinclude.ignored_secret_files(repo) if not (it.included or it.substituted)]
    paths, _ = repository.Files(project.root, ignoring=patterns).to_commit(repo, docs, named)
    current = repo.branch()
    stays = f", and leave {current} where it is" if current and repo.resolve("HEAD") else ""
    return [
        ("Repository", "" if repo.resolve("HEAD") else f"start a git history in {repo.top}"),
        ("Branch", f"stay on {branch}" if branch == current else f"switch to the new {branch}{stays}"),
        ("Ignore", " ".join(patterns)),
        ("Commit", some(list(dict.fromkeys([gitignore.NAME] * bool(patterns) + paths)), _NAMES_SHOWN)),
        ("Keep from agents", some(kept_out, _NAMES_SHOWN)),
    ]


def confirm(rows: Sequence[Row]) -> Dialogue:
    """Returns the dialogue for those steps. It asks about each only if the person wants to change something."""
    say("\nThe rest of the set-up:")
    width = max(len(name) for name, text in rows if text)
    for name, text in rows:
        if text:
            say(f"  {name:{width}}  {one_line(text, 20_000)}")
    choice = pick(("accept", "change", "reject"), "accept")
    if choice == "reject":
        raise UserError("Your files and branches are as they were. Run this again to answer otherwise.")
    return Dialogue(yes=choice == "accept")
