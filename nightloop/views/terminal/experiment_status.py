"""An experiment in words."""

from collections.abc import Iterable, Iterator

from nightloop.errors import command
from nightloop.modes.experiments import prompt_values
from nightloop.modes.experiments.board import Board
from nightloop.modes.experiments.evaluation import shown
from nightloop.modes.experiments.routes import OPEN, Route
from nightloop.modes.experiments.status import ExperimentStatus, reward_command
from nightloop.state import evidence
from nightloop.views import formatting
from nightloop.views.redaction import without_secrets
from nightloop.views.terminal import status_screen

_SHOWN = 30


def headline(standing: ExperimentStatus) -> str:
    if not standing.board:
        return "The board is not valid."
    metric, now = standing.board.metric, standing.value
    value = "has no current baseline" if now is None else f"is {shown(now, metric.unit)}"
    return f"{metric.name} {value}. {standing.tally(standing.trials)}"


def board_facts(board: Board) -> list[tuple[str, str]]:
    metric, gain = board.metric, board.metric.min_gain
    least = f"{gain.value:g}%" if gain.percent else shown(gain.value, metric.unit)
    how = f"{metric.direction} is better, {formatting.count(metric.repeats, 'repeat', 'repeats')}, least gain {least}"
    facts = {
        "Metric": f"{metric.name}, from `{metric.command}`: {how}",
        "Measured by": ", ".join(board.measuring_files),
        "Conditions": ", ".join(f"{name} {value}".strip() for name, value in board.conditions.items()),
        "Windows": f"baseline {_span(board.baseline_window)}, decision {_span(board.decision_window)}",
        "Guardrails": "; ".join(map(prompt_values.guardrail, board.guardrails)),
        "May change": ", ".join(board.files),
        "Verify": "; ".join(board.verify),
        "Non-goals": "; ".join(board.non_goals),
        "Forbidden": "; ".join(board.forbidden),
    }
    return [(name, text) for name, text in facts.items() if text]


def readiness_facts(standing: ExperimentStatus) -> list[tuple[str, str]]:
    def said(value: object) -> str:
        if isinstance(value, list):
            return ", ".join(value) or "none"
        return ("yes" if value else "no") if isinstance(value, bool) else str(value)

    return [(name, said(value)) for name, value in standing.readiness().items()]


def status(standing: ExperimentStatus) -> str:
    width, board, trials = status_screen.size()[0], standing.board, standing.trials
    title = f"{standing.project.root.name}: {board.objective if board else 'experiment'}"
    earlier = [f"  {len(trials) - _SHOWN} more: {command('experiment status --json')}"] * (len(trials) > _SHOWN)
    sections = {
        "Board": _table(board_facts(board) if board else [], width),
        "Active route": _trials(standing, filter(None, [standing.active]), width),
        "Kept": _trials(standing, standing.kept, width),
        "Routes tried": [*earlier, *_trials(standing, trials[-_SHOWN:], width, why=True)],
        "Your judgments": [
            line for it in standing.ledger.rewards[-5:] for line in status_screen.wrap(str(it), width, "  ")
        ],
        "Readiness": _table(readiness_facts(standing), width),
    }
    lines = [*(status_screen.paint(line, bold=True) for line in status_screen.wrap(title, width)), headline(standing)]
    for name, body in sections.items():
        lines += ["", status_screen.paint(name, bold=True), *body] if body else []
    action = standing.next.action.replace("_", " the ")
    advice = formatting.aimed(standing.next.command, standing.project)
    return "\n".join([*lines, "", f"Next ({action}): {status_screen.paint(advice, bold=True)}"])


def route(standing: ExperimentStatus, trial: Route) -> str:
    kept = standing.ledger.evidence(trial)
    facts = [("Result", f"{trial.words}. {trial.why}"), ("Classification", trial.classification)]
    if commit := trial.commit or trial.details.get("candidate"):
        facts.append(("Change", f"git show {commit[:12]}"))
    for side, found in trial.samples.items():
        facts += [(f"{name}, {side}", " ".join(map(shown, values))) for name, values in found.items()]
    facts += [("Your judgment", str(reward)) for reward in trial.rewards]
    facts += [("Evidence", kept.name)] * kept.folder.exists()
    texts = [without_secrets(kept.read(name)).strip() for name in (evidence.PLAN, evidence.FINDINGS)]
    table = "\n".join(
        [status_screen.paint(f"{trial.id} {trial.route}", bold=True), *_table(facts, status_screen.size()[0])]
    )
    judge = "" if trial.rewards or trial.result in OPEN else f"To steer the next routes: {reward_command(trial)}"
    return "\n\n".join(filter(None, [table, *texts, judge]))


def _trials(standing: ExperimentStatus, trials: Iterable[Route], width: int, *, why: bool = False) -> list[str]:
    def lines(trial: Route) -> Iterator[str]:
        yield from status_screen.wrap(f"{trial.id} {trial.commit[:7]} {trial.words}: {trial.route}", width, "  ", 1)
        other = bool(trial.comparison) and not standing.is_comparable(trial)
        if not (why and trial.result == "kept"):
            yield from status_screen.wrap(trial.why + " Measured under another set-up." * other, width, "      ", 2)

    return [line for trial in trials for line in lines(trial)]


def _table(facts: list[tuple[str, str]], width: int) -> list[str]:
    wide = max((status_screen.cells(name) for name, _ in facts), default=0)
    lines = []
    for name, text in facts:
        first, *rest = status_screen.wrap(text, width, " " * (wide + 4)) or [""]
        lines += [f"  {status_screen.pad(name, wide)}  {first.lstrip()}", *rest]
    return lines


def _span(seconds: float) -> str:
    return f"{seconds / 86_400:g}d" if seconds % 86_400 == 0 else formatting.duration(seconds)
