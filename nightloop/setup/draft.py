"""Tasks on their way into the backlog. They wait in a file, so that nothing paid for or edited is lost."""

from collections.abc import Collection

from msgspec import Struct

from nightloop.backlog import Backlog, lint
from nightloop.backlog.hazards import command_hazard
from nightloop.backlog.syntax import BOM
from nightloop.errors import UserError
from nightloop.setup import agent_answer, publishing, questions
from nightloop.setup.questions import Answered
from nightloop.state import json_files
from nightloop.state.project import Project
from nightloop.system import files
from nightloop.system.workspace.user_checkout import fingerprint

_ANSWERED = "The owner has answered. Make each task that was asked about fit its answer, and keep the ids."


class _Judgment(Struct):
    of: str = ""  # A digest of the text that was judged.
    findings: list[str] | None = None
    answers: list[Answered] = []  # They are the owner's, and outlast every rewrite.


def ids_in(backlog: Backlog) -> frozenset[str]:
    return backlog.indexed.union(backlog.tasks)


class Draft:
    """The same `inputs` find the same file, so a command that is run again goes on where it stopped."""

    def __init__(self, project: Project, kind: str, inputs: object, taken: Collection[str], source: str = "") -> None:
        self._project = project
        self._source = source  # what each task gets as its Source
        self._taken = taken  # the ids of all other tasks
        self.path = project.state / "drafts" / f"{kind}-{fingerprint(inputs)[:8]}.md"
        self.name = str(self.path.relative_to(project.root))
        self.parts: list[Draft] = []  # the batches that it was put together from
        self._verdict = self.path.with_suffix(".json")

    @property
    def text(self) -> str:
        return files.read_text(self.path).removeprefix(BOM) if self.path.exists() else ""

    @property
    def findings(self) -> list[str] | None:
        """Empty once it is approved. None if nobody has judged it as it now stands."""
        return None if self.edited else json_files.load(self._verdict, _Judgment).findings

    @property
    def edited(self) -> bool:
        """Whether a person has changed it since it was last written or judged."""
        text = self.text
        return bool(text) and json_files.load(self._verdict, _Judgment).of != fingerprint(text)

    @property
    def notes(self) -> list[str]:
        text = self.text
        return agent_answer.notes(text.removesuffix(agent_answer.without_notes(text)))

    @property
    def answers(self) -> list[Answered]:
        return json_files.load(self._verdict, _Judgment).answers

    def write(self, text: str) -> None:
        self._project.write(self.path, questions.with_answers(text, self.answers))
        self.judge(None)

    def judge(self, findings: list[str] | None) -> None:
        self._save(findings, self.answers)

    def answer(self, answered: Answered) -> None:
        """The draft then needs another round, since its Files and verify were written on a guess."""
        findings = [it for it in self.findings or () if it != _ANSWERED]
        self._save([*findings, _ANSWERED], [*self.answers, answered])

    def _save(self, findings: list[str] | None, answers: list[Answered]) -> None:
        self._project.write(self._verdict, json_files.dump(_Judgment(fingerprint(self.text), findings, answers)))

    def problems(self) -> list[str]:
        """What lint would say once it is in the backlog, with the draft's own line numbers."""
        text = self.text
        tasks = Backlog(text).tasks
        outside = {id for task in tasks.values() for id in task.depends if id in self._taken and id not in tasks}
        index = "".join(f"- Task {id}\n" for id in outside)
        found = list(map(str, lint(Backlog(f"{text}\n\n## Completed Task IDs\n{index}"))))
        found += [f"Task {id} is in the backlog already. Give this one a new id." for id in tasks if id in self._taken]
        for check in agent_answer.proposals(text).checks.values():
            publishes = publishing.step_in(check, self._project.root)
            if hazard := "deploys or publishes" if publishes else command_hazard(check):
                found.append(f"The project check {hazard}. Use one that only checks the project.")
        return found

    def reject(self) -> None:
        for draft in (self, *self.parts):
            draft.judge([*(draft.findings or ()), "The owner rejected this draft. Look for a better one."])

    def accept(self) -> list[str]:
        """Appends the tasks to the backlog as it is now, and returns their ids."""
        project = self._project
        with project.lock():
            self._taken = ids_in(project.backlog_or_empty())
            if problems := self.problems():
                raise UserError(f"The draft does not fit the backlog: {problems[0]} It is kept in {self.name}.")
            text = questions.held_back(agent_answer.without_proposals(agent_answer.without_notes(self.text)))
            for id in Backlog(text).tasks if self._source else ():
                text = Backlog(text).edit(id, {"Source": self._source}).text
            project.edit_backlog(lambda backlog: backlog.add(text))
        for draft in (self, *self.parts):
            project.remove(draft.path)
            project.remove(draft._verdict)
        return list(Backlog(text).tasks)
