"""Finds paths and commands that a task must not name. This only catches mistakes: security is the sandbox's job."""

import re

_COMMAND_START = (
    r"(?:^|[;&|(`{\n]|\b(?:then|do|env|exec|time|xargs|command|nohup)\s|-l?c\s++['\"])\s*+(?:\w++=\S*+\s++){0,9}"
)
_PROGRAM = r"(?:/usr)?(?:/s?bin/)?"
_SHELL = rf"(?<![\w.-]){_PROGRAM}(?:ba|z|da|k)?sh\b"
_COMMANDS = {
    rf"{_COMMAND_START}{_PROGRAM}(?:sudo|doas)\s": "uses sudo",
    rf"\b(?:curl|wget)\b[^;\n]*?(?<!\|)\|\s*+(?:sudo\s++|env\s++)?{_SHELL}": "pipes a download to a shell",
    rf"{_SHELL}[^;|\n]{{0,20}}[$<]\(\s*+(?:curl|wget)\b": "runs a download in a shell",
    r"\brm\s(?=[^;&|\n]*?(?<!\S)-\S*?[rR])[^;&|\n]*?(?<!\S)[\"']?(?:/|~/?|\$\{?HOME\}?\"?/?)\*?[\"']?(?![^\s;&|)])": (
        "deletes the root or home folder"
    ),
}
MAX_COMMAND = 4000
# LoopDex lets a task's Files name these state files, so they are accepted here too.
_ALLOWED_STATE_FILES = (".loop-agent/backlog.md", ".loop-agent/current_task.md", ".loop-agent/progress.txt")


def command_hazard(command: str) -> str:
    """Says what is wrong with a verify command, such as "uses sudo". Returns an empty string if nothing is."""
    if len(command) > MAX_COMMAND:
        return f"is over {MAX_COMMAND:,} characters long"
    if command.startswith("#") and "\n" not in command:
        return "is only a comment, which always passes"
    if not any(word in command for word in ("sudo", "doas", "curl", "wget", "rm")):
        return ""
    return next((hazard for pattern, hazard in _COMMANDS.items() if re.search(pattern, command)), "")


def path_hazard(path: str) -> str:
    """Says what is wrong with an entry of Files, and how to fix it. Returns an empty string if nothing is."""
    parts = path.lower().split("/")
    if path.startswith(("/", "~")) or path[1:3] in (":\\", ":/") or ".." in parts:
        return "is outside the project. Give a path from the project's top folder"
    if path == ".":
        return "is not a path. Write ** for the whole project"
    if "\\" in path:
        return "holds a backslash. Separate folders with /"
    if ".git" in parts or (parts[0] == ".loop-agent" and path not in _ALLOWED_STATE_FILES):
        return "belongs to git or to the loop, and no task may change it. Remove it"
    if re.search(r"(?:\.\w{1,5}|/)\s++(?:and\s++)?\S*(?:\.\w|/)|\s\|\s", path[:500]):
        return "reads as one path. Put commas between paths"
    return ""
