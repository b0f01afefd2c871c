"""`experiment advise`: the planner's next route, with nothing changed."""

from nightloop.errors import UserError, command
from nightloop.model import steps
from nightloop.modes.experiments import prompt_values
from nightloop.modes.experiments.measurement import quiet_machine
from nightloop.modes.experiments.status import ExperimentStatus
from nightloop.run.runtime import Runtime
from nightloop.system import process
from nightloop.system.sandbox.probe import require_confinement
from nightloop.system.text import one_line, plain
from nightloop.system.workspace.dependencies import SetupFailed

_REMEDIES = {
    "baseline": ("a baseline of the code as it is", "experiment baseline"),
    "comparable_result": ("a comparable result", "experiment run -i 1"),
    "human_reward": ("one reward of yours", "reward --help"),
}


def advise(runtime: Runtime) -> str:
    tip = runtime.delivery.held.tip()
    status = ExperimentStatus(runtime.project, runtime.repo, tip=tip)
    board = status.valid_board()
    if missing := [_REMEDIES[gate] for gate in status.missing_gates if gate in _REMEDIES]:
        raise UserError("Advice needs " + ", and ".join(f"{what} (`{command(how)}`)" for what, how in missing) + ".")
    process.cancel_on_signals()
    require_confinement(runtime.sandbox)
    runtime.agents.preflight([steps.PROPOSE])
    task = prompt_values.task(board, status.history.next_id, prompt_values.UNNAMED)
    with quiet_machine(runtime.checks), runtime.pool.take() as workspace:
        try:
            workspace.prepare(tip)
        except SetupFailed as error:
            raise UserError(f"{error} Fix that or LOOP_SETUP, and try again.") from error
        values = {"task": task.text, **prompt_values.for_planner(status)}
        answer = runtime.agents.ask(steps.PROPOSE, values, workspace=workspace)
    if answer.kind != "answer":
        raise UserError(f"The planner gave no advice ({answer.kind}): {one_line(answer.text)} Try again.")
    return plain(answer.text)
