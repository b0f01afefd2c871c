"""How checks run in this project. The defaults are the strictest, and a rehearsal relaxes only what it must."""

from msgspec import Struct

from nightloop.state import json_files
from nightloop.state.project import Project
from nightloop.system import files

_FILE = "check-conditions.json"
_TURNS_FILE = "checks-take-turns.txt"


class Conditions(Struct, frozen=True):
    sets_ci: bool = True  # Under CI=1, test tools refuse to write snapshots, reuse a server or wait for changes.
    on_host_network: bool = False

    def explained(self) -> list[str]:
        """A sentence for each departure from the defaults."""
        sentences = []
        if not self.sets_ci:
            sentences.append("The project check is red only with CI=1, so checks run without it.")
        if self.on_host_network:
            sentences.append(
                "The project check is red with a private loopback, so checks share this machine's network."
            )
        return sentences


def load(project: Project) -> Conditions:
    return json_files.load(project.private / _FILE, Conditions)


def save(project: Project, conditions: Conditions) -> None:
    """For the commands that do not rehearse, such as `submit`. The file is out of a visible agent's reach."""
    if conditions != load(project):
        files.write_atomic(project.private / _FILE, json_files.dump(conditions), sync=False)


def reason_for_turns(project: Project) -> str:
    """Why this project's checks never run side by side. Empty if they may. No rehearsal undoes this."""
    path = project.private / _TURNS_FILE
    return path.read_text(errors="replace") if path.exists() else ""


def save_reason_for_turns(project: Project, reason: str) -> None:
    files.write_atomic(project.private / _TURNS_FILE, reason, sync=False)
