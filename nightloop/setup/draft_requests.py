"""What the setup stage is asked for: a plan from documents or a sentence, one task, or the gaps in an import."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cache, partial

from nightloop.backlog import Backlog, NewTask, Task, writing
from nightloop.backlog.blocks import Block
from nightloop.checks.greenfield import has_only_plans
from nightloop.model.events import EventName
from nightloop.queries import planning_documents
from nightloop.run.runtime import Runtime
from nightloop.setup import agent_answer, outside_text, questions
from nightloop.setup.draft import Draft, ids_in
from nightloop.setup.draft_rounds import AskOwner, DraftRequest, DraftRounds
from nightloop.state.project import Project
from nightloop.system.text import excerpt, one_line
from nightloop.system.workspace.user_checkout import fingerprint

BATCH_TASKS = 25
BATCH_CHARACTERS = 60_000
_OTHERS_SHOWN = 150


def plan_among(runtime: Runtime, documents: Sequence[str]) -> list[str]:
    """Of the documents that were found, the committed ones that say what is to be done."""
    repo, tip = runtime.repo, runtime.delivery.destination.tip()
    committed = [path for path in documents if repo.resolve(f"{tip}:{repo.prefix}{path}")]
    return planning_documents.the_plan(committed, has_code=not has_only_plans(repo, tip))


def plan(runtime: Runtime, paths: Sequence[str], ask_owner: AskOwner) -> Draft:
    project, tip = runtime.project, runtime.delivery.destination.tip()
    backlog = project.backlog_or_empty()
    shown, unshown = planning_documents.read(runtime.repo, tip, paths)
    taken = ids_in(backlog)
    versions = [runtime.repo.resolve(f"{tip}:{runtime.repo.prefix}{path}") for path in paths]
    draft = Draft(project, "plan", (versions, sorted(taken)), taken)
    values = {"kind": "plan", "documents": shown, "unshown": unshown}
    if unshown:
        runtime.events.show(
            EventName.NOTICE, text=f"Too long for the prompt or not text, so the agent opens: {', '.join(unshown)}"
        )
    _plan(runtime, draft, values | planning_documents.background(runtime.repo, tip, paths), ask_owner)
    runtime.events.emit(EventName.PLANNED, paths=paths)
    return draft


def from_sentence(runtime: Runtime, sentence: str, ask_owner: AskOwner) -> Draft:
    """As many tasks as it takes."""
    taken, source = ids_in(runtime.project.backlog_or_empty()), source_of(sentence)
    draft = Draft(runtime.project, "sentence", (source, sorted(taken)), taken, source)
    _plan(runtime, draft, {"kind": "sentence", "request": sentence} | _background(runtime), ask_owner)
    runtime.events.emit(EventName.PLANNED, source=source, branch=runtime.branch)
    return draft


def source_of(sentence: str) -> str:
    """The Source of its tasks. It enters the backlog in one write with them, so no kill can have it planned twice."""
    return f"request {fingerprint(' '.join(sentence.casefold().rstrip('.').split()))[:8]}"


def tasks_from(project: Project, source: str) -> list[str]:
    return list(dict.fromkeys(task.id for task in _existing(project) if task.source == source))


def _plan(runtime: Runtime, draft: Draft, values: Mapping[str, object], ask_owner: AskOwner) -> None:
    backlog = runtime.project.backlog_or_empty()
    greenfield = has_only_plans(runtime.repo, runtime.delivery.destination.tip())

    def shape(text: str) -> str:
        proposed = agent_answer.proposals(text) if greenfield else agent_answer.Proposals({})
        settings = runtime.settings
        unset = {name: command for name, command in proposed.checks.items() if name not in settings.named_checks}
        proposed = proposed._replace(checks={} if settings.check else unset)
        return f"{proposed}{agent_answer.open_tasks(text)}"

    first_id = backlog.next_id() if ids_in(backlog) else "1.1"
    values = {**values, "greenfield": greenfield, "first_id": first_id, "others": _others(_existing(runtime.project))}
    DraftRounds(runtime, ask_owner).work_on(DraftRequest(draft, values, shape))


def add(runtime: Runtime, sentence: str, ask_owner: AskOwner) -> Draft:
    backlog = runtime.project.backlog_or_empty()
    taken, id = ids_in(backlog), backlog.next_id()
    draft = Draft(runtime.project, "add", (sentence, id), taken)

    def shape(text: str) -> str:
        text = agent_answer.open_tasks(text)
        tasks = [block.text for block in Backlog(text).blocks if block.task]
        if len(tasks) != 1:
            return text
        one = Backlog(agent_answer.renumbered(tasks[0], id))
        return one.edit(id, {"Request": None}).note(id, sentence, "Request").text  # the owner's own words

    def rules(tasks: Backlog) -> list[str]:
        return [f"There are {len(tasks.tasks)} tasks. Write exactly one."] if len(tasks.tasks) > 1 else []

    values = {"kind": "add", "request": sentence, "first_id": id, "others": _others(_existing(runtime.project))}
    DraftRounds(runtime, ask_owner).work_on(DraftRequest(draft, values | _background(runtime), shape, rules))
    return draft


def fill(runtime: Runtime, text: str, ask_owner: AskOwner, *, is_from_outside: bool = False) -> Draft:
    """`text`, with Files and verify for its tasks. An answer can only add those, dependencies and a question."""
    project, imported = runtime.project, Backlog(text)
    whole = Draft(project, "import", text, ids_in(project.backlog_or_empty()))
    if whole.edited:
        return whole
    taken = ids_in(project.backlog_or_empty()).union(imported.tasks)
    known: dict[str, Task] = {task.id: task for task in _existing(project)}
    known |= {task.id: task for task in imported.tasks.values() if task.state == "done"}
    batches = list(_batches(task for task in imported.tasks.values() if task.state == "pending"))
    rounds = cache(lambda: DraftRounds(runtime, ask_owner))
    for number, batch in enumerate(batches, 1):
        if len(batches) > 1:
            runtime.events.show(EventName.NOTICE, text=f"Batch {number} of {len(batches)}")
        request = "\n".join(map(_stated, batch))
        part = Draft(project, "batch", request, taken.difference(task.id for task in batch))
        others = _others(list(known.values()))
        values = {"kind": "fill", "request": request, "others": others, "is_from_outside": is_from_outside}
        rules = partial(outside_text.problems, runtime, batch) if is_from_outside else DraftRequest.rules
        rounds().work_on(DraftRequest(part, values | _background(runtime), partial(_shape_batch, batch), rules))
        known |= Backlog(part.text).tasks
        whole.parts.append(part)
    notes = [note for part in whole.parts for note in part.notes]
    whole.write(agent_answer.with_notes(notes, "".join(_filled(block, known) for block in imported.blocks)))
    whole.judge([finding for part in whole.parts for finding in part.findings or ()])
    return whole


def _background(runtime: Runtime) -> dict[str, object]:
    return planning_documents.background(runtime.repo, runtime.delivery.destination.tip(), ())


def _batches(tasks: Iterable[Task]) -> Iterator[list[Task]]:
    batch: list[Task] = []
    size = 0
    for task in tasks:
        length = len(_stated(task))
        if batch and (len(batch) == BATCH_TASKS or size + length > BATCH_CHARACTERS):
            yield batch
            batch, size = [], 0
        batch.append(task)
        size += length
    if batch:
        yield batch


def _stated(task: Task) -> str:
    return f"- [ ] {excerpt(task.text, BATCH_CHARACTERS)}"  # which says so, if it leaves anything out


def _shape_batch(batch: list[Task], text: str) -> str:
    answered = Backlog(agent_answer.open_tasks(text)).tasks
    shaped = ""
    for task in batch:
        theirs = answered.get(task.id, task)
        verify = tuple(dict.fromkeys([*task.verify, *map(writing.on_one_line, theirs.verify)]))
        new = NewTask(task.title, theirs.files, verify, (*task.depends, *theirs.depends), id=task.id)
        shaped += questions.carry_over(theirs, Backlog(writing.render(new, writing.Style()))).text
    return shaped


def _filled(block: Block, answered: dict[str, Task]) -> str:
    if not block.task or block.task.state != "pending":
        return block.text
    task = answered.get(block.task.id, block.task)
    one = Backlog(block.text).expand(task.id, task.files).add_verify(task.id, task.verify)
    return questions.carry_over(task, one.set_depends(task.id, [*block.task.depends, *task.depends])).text


def _existing(project: Project) -> list[Task]:
    backlog = project.backlog_or_empty()
    archived = [task for task in project.archive().tasks.values() if task.id in backlog.indexed]
    return [*archived, *backlog.tasks.values()]


def _others(tasks: Sequence[Task]) -> str:
    lines = [
        one_line(f"Task {it.id} ({it.state}): {it.title} [{', '.join(it.files)}]") for it in tasks[-_OTHERS_SHOWN:]
    ]
    left_out = len(tasks) - len(lines)
    if left_out:
        lines.insert(0, f"[{left_out:,} earlier tasks not shown]")
    return "\n".join(lines)
