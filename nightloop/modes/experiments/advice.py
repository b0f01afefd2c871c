"""`experiment advise`: the planner's next route, with nothing changed."""

from nightloop.errors import UserError, command
from nightloop.modes.experiments import prompt_values
from nightloop.modes.experiments.measurement import quiet
from nightloop.modes.experiments.status import ExperimentStatus
from nightloop.queries import held_work
from nightloop.run.runtime import Night
from nightloop.system import process
from nightloop.system.text import one_line, plain
from nightloop.system.workspace.dependencies import SetupFailed

_REMEDIES = {
    "baseline": ("a baseline of the code as it is", "experiment baseline"),
    "comparable_result": ("a comparable result", "experiment run -i 1"),
    "human_reward": ("one reward of yours", "reward --help"),
}


def advise(night: Night) -> str:
    tip = held_work.tip(night)
    standing = ExperimentStatus(night.project, night.repo, tip=tip)
    board = standing.valid_board()
    if missing := [_REMEDIES[gate] for gate in standing.missing_gates if gate in _REMEDIES]:
        raise UserError("Advice needs " + ", and ".join(f"{what} (`{command(how)}`)" for what, how in missing) + ".")
    process.cancel_on_signals()
    night.sandbox.probe()
    night.agents.preflight(["planner"])
    task = prompt_values.task(board, standing.ledger.next_id, prompt_values.UNNAMED)
    with quiet(night), night.pool.take() as workspace:
        try:
            workspace.prepare(tip)
        except SetupFailed as error:
            raise UserError(f"{error} Fix that or LOOP_SETUP, and try again.") from error
        values = {"task": task.text, **prompt_values.context(standing)}
        outcome = night.agents.ask("planner", values, workspace=workspace, prompt=prompt_values.PROMPT)
    if outcome.kind != "answer":
        raise UserError(f"The planner gave no advice ({outcome.kind}): {one_line(outcome.text)} Try again.")
    return plain(outcome.text)
