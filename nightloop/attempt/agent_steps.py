"""The steps in which agents make a change."""

import re

from nightloop.attempt.context import Work
from nightloop.gates import scope
from nightloop.model.exceptions import Parked
from nightloop.providers import CallOutcome
from nightloop.queries import held_work
from nightloop.state import progress
from nightloop.state.evidence import PLAN
from nightloop.system.text import excerpt, one_line, some
from nightloop.system.workspace.tree import TooLarge

_CODE = re.compile(r"^ *(`{3,})\w.*?^ *\1", re.MULTILINE | re.DOTALL)
_BLOCKED = re.compile(r"(?:^[-*_#>` ]{0,6}|[.!] )BLOCKED[*_]{0,2}:[*_]{0,2}\s*+(?!<)(.+)", re.MULTILINE | re.DOTALL)
_FINDINGS_SHOWN = 3


def begin(work: Work) -> None:
    """Starts at the tip, with the change that the last attempt left to repair."""
    repo, record = work.night.repo, work.record
    record.base = held_work.tip(work.night)
    repo.pin(f"bases/{record.loop}", record.base)  # the user may rewrite the branch meanwhile
    record.since = record.since or record.base
    if work.past.repair and repo.resolve(f"{work.past.repair}^"):
        tree, conflicts = repo.replay(work.past.repair, record.base)
        if conflicts:
            work.night.notice(f"Task {record.task.id} starts clean: its earlier change conflicts in {some(conflicts)}.")
        else:
            work.keep(tree)
            _drop_declined(work)
            record.carried = record.snapshot


def _drop_declined(work: Work) -> None:
    """A scope proposal keeps its stray paths, in case the user accepts them. Those that were not accepted go."""
    if not work.past.strays:
        return
    strays = (path for finding in scope.check(work.record.task, work.change()) for path in finding.paths)
    if declined := [path for path in strays if path in work.past.strays]:
        work.keep(work.without(declined))


def plan(work: Work) -> None:
    if "plan" in work.night.skip:
        return
    work.show_change()
    recent = progress.read(work.night.project.window_file)
    answer = work.ask(
        "planner", progress=recent, started=bool(work.record.snapshot), findings=work.past.findings[-_FINDINGS_SHOWN:]
    )
    work.record.plan = excerpt(said(work, "planner", answer), 40_000)
    work.evidence.write(PLAN, work.record.plan)


def review_plan(work: Work) -> None:
    if work.record.plan:
        heed(work, "plan_critic", work.ask("plan_critic", plan=work.record.plan))


def implement(work: Work) -> None:
    record = work.record
    work.hand_over()
    findings = work.past.findings[-_FINDINGS_SHOWN:]
    answer = work.ask("implementer", plan=record.plan, findings=findings, started=bool(record.snapshot))
    if not work.holds_edits():  # the first time, it may have been the user or a disk cleaner
        outcome = "FAIL" if work.past.saw("VOID", "workspace") else "VOID"
        raise work.end(outcome, "The workspace was deleted while the implementer worked in it.", "workspace")
    if answer.kind != "answer" or _gave_up(answer.text):
        snapshot(work)  # the next attempt goes on from these edits
    record.last_words = one_line(said(work, "implementer", answer)[-300:])


def snapshot(work: Work) -> None:
    try:
        if work.holds_edits():
            work.save_edits()
    except TooLarge as error:
        raise work.end("FAIL", f"{error} Leave generated files out, or have git ignore them.", "gates") from error


def said(work: Work, stage: str, outcome: CallOutcome) -> str:
    """The agent's answer, unless it gave none or gave up."""
    if outcome.kind == "timeout":
        raise work.end("FAIL", f"The {stage} timed out.", stage, output=outcome.text)
    if outcome.kind == "too_large":
        raise work.end("BLOCKED", f"It is too large for the {stage}, so split it: {outcome.text}", stage)
    if outcome.data is None and (why := _gave_up(outcome.text)):
        raise work.end("BLOCKED", excerpt(why, 2000), stage)
    return outcome.text


def _gave_up(answer: str) -> str:
    match = _BLOCKED.search(_CODE.sub("", answer[-100_000:]))
    return match[1].strip("`* \n") if match else ""


def heed(work: Work, stage: str, outcome: CallOutcome) -> None:
    """Goes on only after a critic's PASS."""
    if outcome.kind == "timeout":  # a critic has no tools, so it is the service that hangs
        raise Parked(f"The {stage} gave no answer: {outcome.text}")
    said(work, stage, outcome)
    verdict = outcome.data
    if verdict["verdict"] != "PASS":
        proposal = {key: verdict[key] for key in ("files", "tasks") if verdict.get(key)}
        raise work.end(verdict["verdict"], verdict["reason"] or "The critic gave no reason.", stage, proposal=proposal)
