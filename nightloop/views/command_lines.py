"""Turns an action into a line that the user can paste into a shell."""

import os
import re
import shlex

from nightloop.errors import program, typed_path
from nightloop.model.actions import Action, EditFile
from nightloop.state.project import Project
from nightloop.system.text import plain


def in_project(action: Action) -> str:
    """As typed in the project's top folder. It names no path, so it can be shared."""
    return _line(action, "", anywhere=False)


def from_here(action: Action, project: Project) -> str:
    """As typed in the current folder."""
    if isinstance(action, EditFile):
        is_implied = os.getcwd() == str(project.root)
    else:
        is_implied = Project.find().root == project.root
    return _line(action, "" if is_implied else plain(typed_path(project.root)), anywhere=False)


def from_anywhere(action: Action, project: Project | None) -> str:
    """For a page or a file, which is read somewhere else."""
    return _line(action, plain(typed_path(project.root)) if project else "", anywhere=True)


def _line(action: Action, folder: str, *, anywhere: bool) -> str:
    if isinstance(action, EditFile):
        words = ["${EDITOR:-vi}", f"+{action.line}" if action.line else "", action.path]
        start = ["cd", folder, "&&"] if folder else []
    else:
        words = [_quoted(argument) for argument in action.arguments]
        start = [program(anywhere=anywhere), *(["--project", folder] if folder else [])]
    return " ".join(filter(None, [*start, *words]))


def _quoted(argument: str) -> str:
    """Double quotes where they are safe, since the user may replace the words between them and type an apostrophe."""
    if option := re.fullmatch(r"(--[a-z-]+=)(.*)", argument, re.DOTALL):
        return option[1] + shlex.quote(option[2])
    return f'"{argument}"' if re.fullmatch(r"[\w.,-]+( [\w.,-]+)+", argument) else shlex.quote(argument)
