"""Takes an attempt through the steps of `model.steps`. Each is journalled, so a later run goes on at the next one."""

import pkgutil
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress

from nightloop.attempt import unexpected_errors
from nightloop.attempt.context import StepContext, StepTools
from nightloop.attempt.edits import Edits
from nightloop.attempt.finish import Finisher
from nightloop.errors import UserError
from nightloop.model import steps
from nightloop.model.attempt import Attempt
from nightloop.model.exceptions import AttemptEnded, GoBack
from nightloop.model.outcome import EndedAt, Ending, Outcome
from nightloop.model.steps import Mode, Step
from nightloop.state import task_history
from nightloop.state.journal import Journal
from nightloop.state.tamper_guard import StateChanged
from nightloop.state.task_history import TaskHistory
from nightloop.system.workspace import Workspace


class Pipeline:
    def __init__(self, tools: StepTools, finisher: Finisher, skip: Collection[str] = ()) -> None:
        """`skip` holds the words of `run --skip`."""
        self._tools, self._finisher, self._skip = tools, finisher, skip
        self._project, self._journal = tools.project, Journal(tools.project)

    def steps_for(self, mode: Mode) -> list[Step]:
        """Those that will really run."""
        return [step for step in steps.of(mode) if self.takes(step)]

    def takes(self, step: Step) -> bool:
        return step.skip not in self._skip

    def advance(
        self,
        attempt: Attempt,
        workspace: Workspace,
        *,
        last: Step = steps.ALL[-1],
        history: TaskHistory | None = None,
        before_step: Callable[[Step], None] = lambda step: None,
    ) -> bool:
        """Takes the steps that are left, up to `last`. If one ends the attempt, finishes it and returns False.

        After the snapshot, an attempt can go on in any workspace, and in any process.
        """
        edits = Edits(attempt, workspace, self._journal)
        history = history or task_history.of(self._project, attempt.task)
        wanted = steps.of(attempt.mode, last=last)
        is_second_try = False
        while step := self._next_step(attempt, wanted):
            try:
                if step.skip not in self._skip:
                    before_step(step)
                self._take(StepContext(step, attempt, history, workspace, edits, self._tools))
                continue
            except GoBack as back:
                attempt.repeat(*steps.of(attempt.mode, first=back.step))
                self._journal.save(attempt)
                continue
            except AttemptEnded as ended:
                ending = ended.ending
            except StateChanged as changed:
                # The first time, another task or the user may have done it. The task then runs alone, to find out.
                is_repeat = history.ended(Outcome.VOID, EndedAt.STATE_FILES)
                ending = Ending(Outcome.FAIL if is_repeat else Outcome.VOID, str(changed), EndedAt.STATE_FILES)
            except BaseException as error:
                is_saved = _try_to_save(edits)
                if not unexpected_errors.is_one(error):
                    raise
                if not (is_saved or attempt.ends_with_its_process):  # Its agent is still there to put this right.
                    raise UserError(
                        f"git could not take the edits in {workspace.cwd}. {unexpected_errors.cause(error)} "
                        "They are untouched. Fix that there, and submit again."
                    ) from error
                base = attempt.base or self._tools.tip()
                kept = unexpected_errors.start_afresh(workspace, base, unsaved=None if is_saved else attempt)
                if is_saved and not is_second_try:  # The cause may have been in the workspace, or temporary.
                    is_second_try = True
                    continue
                ending = unexpected_errors.ending(self._project, attempt, step, error, kept)
            edits.forget_unsaved()
            self._finisher.finish(attempt, ending)
            return False
        return True

    def _next_step(self, attempt: Attempt, wanted: Sequence[Step]) -> Step | None:
        attempt.follow_backlog(self._project.backlog)
        return next((step for step in wanted if not attempt.has_finished(step)), None)

    def _take(self, context: StepContext) -> None:
        step, attempt = context.step, context.attempt
        is_skipped = step.skip in self._skip
        if not is_skipped:
            pkgutil.resolve_name(f"nightloop.{step.function}")(context)
        attempt.mark_finished(step)
        if step.journalled and not is_skipped:
            self._journal.save(attempt)


def _try_to_save(edits: Edits) -> bool:
    """Edits that cannot be saved stay in their workspace, for recovery to try again."""
    with suppress(Exception):  # The error that brought us here is the one to report.
        edits.save()
        return True
    return False
