"""`evidence/loop-N/`: what each attempt was asked, said and did."""

from contextlib import suppress
from pathlib import Path

from nightloop.model import steps
from nightloop.state.project import FOLDER, Project

PLAN, DIFF, VERIFY, FINDINGS, ERROR = "plan.md", "diff.patch", "verify.log", "findings.md", "error.log"


class Evidence:
    def __init__(self, project: Project, attempt_id: int) -> None:
        self._project = project
        self.name = f"{FOLDER}/evidence/loop-{attempt_id}/"
        self.folder = project.root / self.name

    def write(self, name: str, text: str) -> None:
        self._project.write(self.folder / name, text, sync=False)

    def read(self, name: str) -> str:
        with suppress(FileNotFoundError):
            return (self.folder / name).read_text("utf-8", "replace")
        return ""

    def write_transcript(self, stage: str, text: str) -> None:
        self.write(f"{stage}.txt", text)

    def drop_transcripts(self) -> None:
        for stage in steps.AGENT_STAGES:
            self._project.remove(self.folder / f"{stage}.txt")

    def markdown_files(self) -> list[str]:
        return sorted(path.name for path in self.folder.glob("*.md"))


def folders(project: Project) -> dict[int, Path]:
    """By attempt id."""
    found = {path.name.removeprefix("loop-"): path for path in (project.state / "evidence").glob("loop-*")}
    return {int(number): path for number, path in found.items() if number.isdecimal()}
