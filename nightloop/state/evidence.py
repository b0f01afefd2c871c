"""`evidence/loop-N/`: what each attempt was asked, said and did."""

from contextlib import suppress
from pathlib import Path

from nightloop.state.project import FOLDER, Project
from nightloop.system import files

PLAN, DIFF, VERIFY, FINDINGS = "plan.md", "diff.patch", "verify.log", "findings.md"


class Evidence:
    def __init__(self, project: Project, loop: int) -> None:
        self.name = f"{FOLDER}/evidence/loop-{loop}/"
        self.folder = project.root / self.name

    def write(self, name: str, text: str) -> None:
        self.folder.mkdir(parents=True, exist_ok=True)
        (self.folder / name).write_text(text, "utf-8", "replace")

    def read(self, name: str) -> str:
        with suppress(FileNotFoundError):
            return (self.folder / name).read_text("utf-8", "replace")
        return ""

    def drop_transcripts(self) -> None:
        for path in self.folder.glob("*.txt"):
            files.remove(path)


def folders(project: Project) -> dict[int, Path]:
    found = {path.name.removeprefix("loop-"): path for path in (project.state / "evidence").glob("loop-*")}
    return {int(number): path for number, path in found.items() if number.isdecimal()}
