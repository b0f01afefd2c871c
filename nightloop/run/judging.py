"""The steps that judge a change, cheapest first."""

import posixpath
from dataclasses import replace

from nightloop import gates
from nightloop.run import message
from nightloop.run.making import heed
from nightloop.run.stops import Halt
from nightloop.run.verifier import Ran, failure
from nightloop.run.work import Work
from nightloop.state.evidence import DIFF, VERIFY
from nightloop.system.change import Change, in_project, in_repo
from nightloop.system.manifests import LOCK_FILES
from nightloop.system.text import excerpt, one_line, plain, some
from nightloop.system.workspace import hooks
from nightloop.system.workspace.dependencies import SetupFailed

MAX_REVIEWED = 500_000  # characters of diff: about what the smallest context window holds
_LONGEST_LOCK_DIFF = 20_000
_LOCKS = {name for names in LOCK_FILES.values() for name in names}


def baseline(work: Work) -> None:
    """What verify says without the change: a command that passes already proves little."""
    record = work.record
    if record.passed_before is None:
        results = _run_verify(work, record.base, "baseline")
        record.passed_before = [ran.command for ran in results if not ran.problem]
        record.tests_before = {ran.command: ran.tests for ran in results if ran.tests}


def gate(work: Work) -> None:
    record, repo = work.record, work.night.repo
    ignored = work.workspace.restore(record.snapshot or record.base)
    change = replace(work.change(), ignored=tuple(in_project(repo, path) for path in ignored))
    findings = gates.inspect(record.task, change)
    record.size = change.size
    record.flags = list(dict.fromkeys(one_line(it.message) for it in findings if it.effect == "flag"))[:40]
    if refused := [it.message for it in findings if it.effect == "discard"]:
        raise work.end("FAIL", " ".join(refused[:10]), "gates", repair="")
    work.evidence.write(DIFF, excerpt(change.patch, 4 * MAX_REVIEWED))
    if dropped := [it for it in findings if it.effect == "drop"]:
        strays, reason = [path for it in dropped for path in it.paths], " ".join(it.message for it in dropped)
        if again := [path for path in strays if path in work.past.strays]:
            reason = f"Two attempts needed paths outside the task's Files: {some(again)}."
            raise work.end("SCOPE_EXPAND", reason, "scope", proposal={"files": strays})
        tree = work.workspace.tree.without(record.snapshot, record.base, [in_repo(repo, path) for path in strays])
        work.workspace.writes += 1
        repair = repo.commit(tree, record.base, f"Task {record.task.id}, less its stray paths")
        raise work.end("FAIL", f"{reason} They were put back.", "scope", strays=strays, repair=repair)
    if not change.entries:
        _no_change(work)


def commit_hooks(work: Work) -> None:
    record, workspace = work.record, work.workspace
    record.message = message.compose(work.night.settings.commit_subject, record)
    timeout = work.night.settings.verify_timeout
    for tries_left in (1, 0) if hooks.installed(workspace, "pre-commit") else ():
        _prepare(work, head=record.base)
        with work.night.verifier.turn(), work.night.events.stage("hooks", record):
            result = hooks.run(workspace, "pre-commit", timeout=timeout)
        before = record.snapshot
        work.keep(workspace.snapshot(record.task.files))
        if edited := record.snapshot != before:
            gate(work)
        if result.ok:
            break
        if not (edited and tries_left):  # a formatter fails when it has fixed something
            output = plain(excerpt(result.stdout, 12_000))
            raise work.end("FAIL", f"The pre-commit hook failed: {one_line(output[-200:])}", "hooks", output=output)
    if hooks.installed(workspace, "commit-msg"):
        _prepare(work, head=record.base)
        file = workspace.root / ".git/COMMIT_EDITMSG"
        file.write_text(record.message)
        result = hooks.run(workspace, "commit-msg", str(file), timeout=timeout)
        if not result.ok:  # the message is ours, so no repair of the change would help
            raise Halt(
                f"The commit-msg hook refused the message: {one_line(result.stdout)} "
                "Set LOOP_COMMIT_SUBJECT to a form that it takes, such as 'feat: {title}', and run again."
            )
        if not file.is_symlink() and file.is_file():
            record.message = message.amended(record.message, file.read_text(errors="replace"))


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
        before = record.tests_before.get(ran.command, 0)
        if ran.command in (record.passed_before or ()):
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
    findings = [
        it for it in work.past.findings if (it["stage"], it["outcome"]) == ("impl_critic", "FAIL") and not it["output"]
    ]
    output = excerpt(work.evidence.read(VERIFY), 6000)
    answer = work.ask("impl_critic", diff=diff, output=output, flags=work.record.flags, findings=findings)
    heed(work, "impl_critic", answer)


def reviewable(change: Change) -> str:
    """The whole diff. Only a long lock file is left out, and the critic is told so."""
    return "".join(
        f"[The runner left out {entry.path}: {len(entry.added)} lines added, {len(entry.removed)} removed]\n"
        if posixpath.basename(entry.path) in _LOCKS and len(entry.patch) > _LONGEST_LOCK_DIFF
        else entry.patch
        for entry in change.entries
    )


def _no_change(work: Work) -> None:
    record = work.record
    if record.last_words.endswith("?"):
        raise work.end("BLOCKED", record.last_words, "implementer")
    if not failure(_run_verify(work, record.base, "verify")):
        raise work.end("NO_CHANGE", "Nothing was changed, and verify passes already. Was it finished before?", "gates")
    said = f"It said: {record.last_words}" if record.last_words else ""
    raise work.end("FAIL", " ".join(["The implementer changed nothing.", *record.flags, said]).strip(), "gates")


def _prepare(work: Work, head: str = "") -> None:
    """Set-up worked on the base, so a failure now is the change's."""
    try:
        work.workspace.prepare(work.record.snapshot, head)
    except SetupFailed as error:
        raise work.end("FAIL", str(error), "setup", output=plain(excerpt(error.output, 12_000))) from error


def _run_verify(work: Work, commit: str, stage: str) -> list[Ran]:
    with work.night.events.stage(stage, work.record) as result:
        results = work.night.verifier.run(work.workspace, commit, [work.record.task.verify])
        result["outcome"] = "failed" if failure(results) else "passed"
    return results
