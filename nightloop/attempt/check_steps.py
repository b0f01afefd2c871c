"""The steps that judge a change, cheapest first."""

import posixpath
from dataclasses import replace

from nightloop import gates
from nightloop.attempt import commit_message
from nightloop.attempt.agent_steps import heed
from nightloop.attempt.context import Work
from nightloop.backlog.scope import covers
from nightloop.checks.runner import Ran, failure
from nightloop.gates.finding import Effect
from nightloop.model.exceptions import Halt
from nightloop.run.outside_failures import signature
from nightloop.state.evidence import DIFF, VERIFY
from nightloop.system.change import Change, in_project
from nightloop.system.diagnosis import missing_file
from nightloop.system.manifests import LOCKS
from nightloop.system.text import excerpt, one_line, quoted_output, some
from nightloop.system.workspace import hooks
from nightloop.system.workspace.dependencies import SetupFailed

MAX_REVIEWED = 500_000  # characters of diff: about what the smallest context window holds
_LONGEST_LOCK_DIFF = 20_000


def baseline(work: Work) -> None:
    """What verify says without the change: a command that passes already proves little."""
    record, repo = work.record, work.night.repo
    if record.baseline:
        return
    results = _run_verify(work, record.base, "baseline")
    record.baseline = {
        "passed": [ran.command for ran in results if not ran.problem],
        "tests": {ran.command: ran.tests for ran in results if ran.tests},
        "wrote": _by_products(work),
        "remembered": any(ran.remembered for ran in results),
    }
    lacking = missing_file(results[-1].output, repo) if failure(results) else ""
    if lacking and (repo.top / lacking).is_file() and not covers(record.task.files, in_project(repo, lacking)):
        reason = (
            f"Its verify needs {lacking}, which is not committed. Commit it, or list it in .worktreeinclude. "
            "If the task is to generate it, just retry."
        )
        raise work.end("BLOCKED", reason, "baseline")


def gate(work: Work) -> None:
    record, repo = work.record, work.night.repo
    removed = (in_project(repo, path) for path in work.workspace.restore(record.snapshot or record.base))
    by_products = record.baseline.get("wrote", ())
    change = replace(work.change(), ignored=tuple(path for path in removed if path not in by_products))
    findings = gates.inspect(record.task, change)
    record.size = change.size
    record.flags = list(dict.fromkeys(one_line(it.message) for it in findings if it.effect is Effect.FLAG))[:40]
    if refused := [it.message for it in findings if it.effect is Effect.DISCARD]:
        raise work.end("FAIL", " ".join(refused[:10]), "gates", repair="")
    work.evidence.write(DIFF, excerpt(change.patch, 4 * MAX_REVIEWED))
    if dropped := [it for it in findings if it.effect is Effect.PUT_BACK]:
        _drop(work, [path for it in dropped for path in it.paths], " ".join(it.message for it in dropped))
    elif record.snapshot in ("", record.carried) and record.last_words.endswith("?"):
        raise work.end("BLOCKED", record.last_words, "implementer")
    elif not change.entries:
        _no_change(work)
    elif record.snapshot == record.carried and work.past.findings and work.past.findings[-1]["stage"] == "impl_critic":
        record.flags.append("Nothing has changed since the critic rejected this diff")


def commit_hooks(work: Work) -> None:
    record, workspace = work.record, work.workspace
    for tries_left in (1, 0) if hooks.installed(workspace, "pre-commit") else ():
        _prepare(work, head=record.base)
        output = _pre_commit(work)
        before = record.snapshot
        work.keep(workspace.snapshot(record.task.files))
        if edited := record.snapshot != before:
            gate(work)
        if output is None:
            break
        if not (edited and tries_left):  # a formatter fails when it has fixed something
            workspace.prepare(record.base)
            if (bare := _pre_commit(work)) is not None and signature(bare) == signature(output):
                raise Halt(f"The pre-commit hook fails without the change too: {one_line(bare[-300:])} Fix that.")
            raise work.end("FAIL", f"The pre-commit hook failed: {one_line(output[-200:])}", "hooks", output=output)
    record.message = commit_message.compose(
        work.night.settings, record.task, record.key, workspace, lambda: _prepare(work, head=record.base)
    )


def verify(work: Work) -> None:
    record = work.record
    _prepare(work)
    results = _run_verify(work, record.snapshot, "verify")
    work.evidence.write(VERIFY, "\n".join(map(str, results)))
    if failed := failure(results):
        reason = "\n".join(
            [f"Verify failed: {failed.reason}", *(it for it in record.flags if it.startswith("Ignored"))]
        )
        raise work.end("FAIL", reason, "verify", output=failed.output)
    for ran in results:
        before = record.baseline.get("tests", {}).get(ran.command, 0)
        if ran.command in record.baseline.get("passed", ()):
            record.flags.append(f"`{ran.command}` passed before the change too")
        if ran.tests == 0:
            record.flags.append(f"`{ran.command}` ran no tests")
        elif ran.tests and ran.tests < before:
            record.flags.append(f"`{ran.command}` ran fewer tests: {ran.tests}, down from {before}")


def review(work: Work) -> None:
    if "review" in work.night.skip:
        return
    diff = reviewable(work.change())
    if len(diff) > MAX_REVIEWED:
        reason = f"Its diff has {len(diff):,} characters, and the critic can read {MAX_REVIEWED:,}. Split the task."
        raise work.end("BLOCKED", reason, "impl_critic")
    findings = [it for it in work.past.findings if (it["stage"], it["outcome"]) == ("impl_critic", "FAIL")]
    output = excerpt(work.evidence.read(VERIFY), 6000)
    answer = work.ask("impl_critic", diff=diff, output=output, flags=work.record.flags, findings=findings)
    heed(work, "impl_critic", answer)


def reviewable(change: Change) -> str:
    """The whole diff. Only a long lock file is left out, and the critic is told so."""
    return "".join(
        f"[The runner left out {entry.path}: {len(entry.added)} lines added, {len(entry.removed)} removed]\n"
        if posixpath.basename(entry.path) in LOCKS and len(entry.patch) > _LONGEST_LOCK_DIFF
        else entry.patch
        for entry in change.entries
    )


def _drop(work: Work, strays: list[str], reason: str) -> None:
    """Takes stray paths out. That fails the attempt, unless they are only what verify itself writes."""
    record, repo = work.record, work.night.repo
    if record.baseline.pop("remembered", False):  # it did not run for this task, so what it writes is not known yet
        work.night.verifier.run_again(work.workspace, record.base, record.task.verify)
        record.baseline["wrote"] = _by_products(work)
    tree = work.without(strays)
    if all(covers(record.baseline.get("wrote", ()), path) for path in strays):
        work.keep(tree)
        return gate(work)
    if again := [path for path in strays if path in work.past.strays]:
        reason = f"Two attempts needed paths outside the task's Files: {some(again)}."
        raise work.end("SCOPE_EXPAND", reason, "scope", proposal={"files": strays}, strays=strays)
    repair = repo.commit(tree, record.base, f"Task {record.task.id}, less its stray paths")
    raise work.end("FAIL", f"{reason} They were put back.", "scope", strays=strays, repair=repair)


def _by_products(work: Work) -> list[str]:
    """Removes what verify wrote on the base, and names it."""
    return [in_project(work.night.repo, path) for path in work.workspace.restore(work.record.base)][:100]


def _pre_commit(work: Work) -> str | None:
    """The hook's output, if it failed."""
    with work.night.verifier.turn(), work.night.events.stage("hooks", work.record):
        result = hooks.run(work.workspace, "pre-commit", timeout=work.night.settings.verify_timeout)
    return None if result.ok else quoted_output(result.stdout)


def _no_change(work: Work) -> None:
    record = work.record
    if not failure(_run_verify(work, record.base, "verify")):
        raise work.end("NO_CHANGE", "Nothing was changed, and verify passes already. Was it finished before?", "gates")
    said = f"It said: {record.last_words}" if record.last_words else ""
    raise work.end("FAIL", " ".join(["The implementer changed nothing.", *record.flags, said]).strip(), "gates")


def _prepare(work: Work, head: str = "") -> None:
    """Set-up worked on the base, so a failure now is the change's."""
    try:
        work.workspace.prepare(work.record.snapshot, head)
    except SetupFailed as error:
        raise work.end("FAIL", str(error), "setup", output=quoted_output(error.output)) from error


def _run_verify(work: Work, commit: str, stage: str) -> list[Ran]:
    with work.night.events.stage(stage, work.record) as result:
        results = work.night.verifier.run(work.workspace, commit, [work.record.task.verify])
        result["outcome"] = "failed" if failure(results) else "passed"
    return results
