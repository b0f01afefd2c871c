"""The one lane to the branch: replay on the tip, test the combined tree, deliver.

Whoever reaches the lane first lands everything that is waiting, as one batch.
"""

import threading

from nightloop.attempt import commit_message
from nightloop.attempt.finish import settle
from nightloop.checks import project_check
from nightloop.checks.runner import Ran, failure
from nightloop.landing import delivery
from nightloop.model.exceptions import Halt
from nightloop.queries import held_work
from nightloop.run.runtime import Night
from nightloop.state import task_history
from nightloop.state.journal import Ending, Record
from nightloop.state.tamper_guard import StateChanged
from nightloop.system.text import excerpt, quoted_output, some
from nightloop.system.workspace import Workspace
from nightloop.system.workspace.dependencies import SetupFailed


class MergeQueue:
    def __init__(self, night: Night) -> None:
        self._night = night
        self._changed = threading.Condition()
        self._waiting: list[Record] = []
        self._batch: list[Record] | None = None
        self._retaken: set[int] = set()  # held attempts that this landing is stacking again

    def land(self, records: list[Record], workspace: Workspace) -> None:
        """Returns when each record is settled or held. With none, it tries again to deliver what is held."""
        with self._night.events.stage("landing", records[0] if records else None):
            with self._changed:
                self._waiting += records
                while self._batch is not None or (records and records[0] not in self._waiting):
                    if records and records[0] not in (*self._waiting, *(self._batch or ())):
                        return
                    self._changed.wait()
                self._batch, self._waiting, self._retaken = self._waiting, [], set()
            try:
                self._land(self._batch, workspace)
            finally:
                with self._changed:
                    self._batch = None
                    self._changed.notify_all()

    def _land(self, batch: list[Record], workspace: Workspace) -> None:
        night = self._night
        while True:
            tip = held_work.tip(night)
            batch = self._stack([*self._take_stale(), *batch], tip)
            try:
                failed = self._test(batch, tip, workspace) if batch else None
            except StateChanged as changed:
                for record in batch:
                    settle(night, record, Ending("VOID", str(changed), "state_files"))
                return None
            if failed and len(batch) > 1:
                self._land(batch[: len(batch) // 2], workspace)
                return self._land(batch[len(batch) // 2 :], workspace)
            if failed:
                return self._reject(
                    batch[0], tip, f"With the branch's tip, {failed.reason}", failed.output, repair=True
                )
            if delivery.deliver(night, batch, tip):
                self._retaken -= {record.loop for record in batch}
                return None

    def _take_stale(self) -> list[Record]:
        """Held work that the branch has moved away from lands anew, ahead of what was built on it."""
        stale = [record for record in held_work.split(self._night)[2] if record.loop not in self._retaken]
        self._retaken |= {record.loop for record in stale}
        return stale

    def _stack(self, batch: list[Record], tip: str) -> list[Record]:
        """Builds a commit for each record on the one before, and settles those that cannot go there."""
        night, repo = self._night, self._night.repo
        still_open = night.journal.read().records
        done = night.project.backlog().done_ids if any(record.task.depends for record in batch) else ()
        ready = {*done, *(record.task.id for record in held_work.split(night)[1])}
        stacked = []
        for record in (record for record in batch if record.loop in still_open):
            if record.held and (commit := night.destination.find(record.key, record.parent)):  # the user merged it
                record.commit = commit
                settle(night, record, Ending("PASS", stage="landing"))
                ready.add(record.task.id)
                continue
            lacking = [task_id for task_id in record.task.depends if task_id not in ready]
            if why := held_work.withdrawn(night, record) or (lacking and f"Task {lacking[0]} is no longer done."):
                settle(night, record, Ending("VOID", why, "landing", repair=record.snapshot))
                continue
            if record.anchored and repo.tree(tip) != repo.tree(record.base):
                settle(night, record, Ending("VOID", "The branch has moved since it was measured.", "landing"))
                continue
            tree, conflicts = repo.replay(record.snapshot, tip)
            if conflicts:
                patch = excerpt(repo.bare("diff-tree", "-p", record.base, record.snapshot), 30_000)
                reason = f"It conflicts with newer commits in {some(conflicts)}. Make this change again on top of them."
                self._reject(record, tip, reason, patch, repair=False)
            elif tree == repo.tree(tip):
                reason = "The branch already has the same change. Was it finished by that?"
                settle(night, record, Ending("NO_CHANGE", reason, "landing"))
            else:
                record.parent, record.branch = tip, night.branch
                tip = record.commit = repo.commit(tree, tip, record.message, sign=night.settings.commit_on_pass)
                ready.add(record.task.id)
                stacked.append(record)
        return stacked

    def _test(self, batch: list[Record], tip: str, workspace: Workspace) -> Ran | None:
        """Tests the batch's last commit. What fails on the bare tip as well is not held against it."""
        night, commit = self._night, batch[-1].commit
        tree = night.repo.tree(commit)
        own = [record.task.verify for record in batch if night.repo.tree(record.snapshot) != tree]
        others = self._landed_since(batch, tip)
        try:
            while failed := failure(night.verifier.run(workspace, commit, [*own, *others])):
                broken = [group for group in others if failed.command in group and group not in own]
                if not broken or not failure(night.verifier.run(workspace, tip, broken[:1])):
                    return failed
                night.notice(f"`{failed.command}`, an earlier task's verify, fails on the branch's tip already.")
                others.remove(broken[0])
            return self._check(batch, tip, workspace)
        except SetupFailed as error:
            workspace.prepare(tip)  # if this fails too, the run stops and no task is charged
            return Ran("set-up", "failed", quoted_output(error.output), 0)

    def _check(self, batch: list[Record], tip: str, workspace: Workspace) -> Ran | None:
        night = self._night
        failed = project_check.run(night, workspace, batch[-1].commit)
        if night.settings.check and night.journal.read().check_awaits_green:
            if not failed:
                with night.journal.edit() as pages:
                    pages.check_awaits_green = False
                night.notice("The project check is green, and gates from now on.")
            return None
        if not failed or len(batch) > 1:
            return failed
        if not project_check.run(night, workspace, batch[0].commit):
            batch[0].flags.append("The project check is flaky: it failed, then passed on the same tree")
            return None
        night.verifier.forget()  # the tip may have passed before a service went down
        if red := project_check.run(night, workspace, tip):
            raise Halt(f"The project check fails on the branch itself, so no task is charged: {red.reason} Fix that.")
        return failed

    def _landed_since(self, batch: list[Record], tip: str) -> list[tuple[str, ...]]:
        """The verify commands of the tasks that landed since the batch's tasks began, or would land with it."""
        night = self._night
        starts = {record.since if night.repo.resolve(f"{record.since}^0") else record.base for record in batch} - {tip}
        ids = dict.fromkeys(
            task_id for start in starts for task_id in commit_message.tasks_between(night.repo, start, tip)
        )
        known = (task_id for task_id in ids if "/" not in task_id)  # anyone can write a trailer
        groups = [tuple(task_history.load(night.project, task_id).verify) for task_id in known]
        groups += [record.task.verify for record in held_work.split(night)[1]]
        return list(dict.fromkeys(filter(None, groups)))

    def _reject(self, record: Record, tip: str, reason: str, output: str, *, repair: bool) -> None:
        """Losing to what landed meanwhile is not the task's failure, the first time."""
        clash = record.base != tip and not task_history.of(self._night.project, record.task).saw("CLASH", "landing")
        ending = Ending("CLASH" if clash else "FAIL", reason, "landing", output, record.snapshot if repair else "")
        settle(self._night, record, ending)
