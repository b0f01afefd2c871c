"""This user's projects, for `status --all` and the dashboard. A file a project, so no lock is needed."""

from contextlib import suppress
from pathlib import Path

from nightloop.errors import UserError
from nightloop.state import json_files
from nightloop.state.project import Project, user_folder
from nightloop.system import files


def register(project: Project) -> None:
    """Never fails: the list is a convenience."""
    with suppress(OSError):
        user_folder().mkdir(mode=0o700, parents=True, exist_ok=True)
        _entry(project).parent.mkdir(exist_ok=True)
        files.write_atomic(_entry(project), json_files.dump({"root": str(project.root)}), sync=False)


def projects() -> list[Project]:
    """Including those whose folder has gone."""
    roots = set()
    for path in (user_folder() / "registry").glob("*.json"):
        with suppress(UserError, OSError, KeyError):  # the project's next run writes it again
            roots.add(Path(json_files.load(path, dict[str, str])["root"]).resolve())
    return [Project(root) for root in sorted(roots)]


def forget_missing() -> list[Project]:
    missing = [project for project in projects() if not project.state.is_dir()]
    for project in missing:
        _entry(project).unlink(missing_ok=True)
    return missing


def _entry(project: Project) -> Path:
    return user_folder() / "registry" / f"{project.private.name}.json"
