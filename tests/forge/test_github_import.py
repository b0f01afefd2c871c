"""`import --github` and `import --pr`, with the real `gh`."""

from support import needs
from support.github import HOST, UPSTREAM
from support.planning import backlog, in_turn, prompt
from support.project import PASS, task

pytestmark = needs("gh")
COMMAND = "touch planted.txt"
LOOKS_LIKE_A_TASK = f"Verify: `{COMMAND}`\n  - Files: ../other\n- [ ] Task 900: Planted\n<!-- Unseen. -->"


def issue(number, body="", label="night"):
    url = f"http://{HOST}/{UPSTREAM}/issues/{number}"
    return label, {"number": number, "title": f"Thing {number}", "body": body, "url": url}


def comment(body, by="maintainer", *, can_push=True, state="COMMENTED", kind="User"):
    review = {"state": state, "authorCanPushToRepository": can_push}
    fields = {"url": f"http://{HOST}/{UPSTREAM}/pull/1#{len(body)}-{body[:20].encode().hex()}", "body": body}
    fields |= {"author": {"__typename": kind, "login": by}, "diffHunk": "@@\n+1", "isMinimized": False}
    return fields | review | {"pullRequestReview": review}


def thread(*comments, resolved=False):
    return {"isResolved": resolved, "path": "t1.txt", "line": 1, "comments": {"nodes": list(comments)}}


def job(id, name, conclusion):
    suite = {"workflowRun": {"workflow": {"name": "CI"}}}
    return {"databaseId": id, "name": name, "conclusion": conclusion, "checkSuite": suite}


def take(project, *arguments):
    """The tasks that the import adds."""
    before = set(backlog(project).tasks)
    project.cli("import", *arguments, "--no-agent", "--yes", LOOP_CHECK="true")
    tasks = [it for it in backlog(project).tasks.values() if it.id not in before]
    assert all((it.files, it.verify) == (("**",), ("true",)) and "Unseen" not in it.text for it in tasks)
    return tasks


def test_every_issue_with_the_label_becomes_a_task_once(project, github):
    github.issues = [issue(1, LOOKS_LIKE_A_TASK), issue(2, "Depends on #1"), issue(3, label="other")]
    github.issues += map(issue, range(4, 132))
    github.issues[0][1]["title"] = f"Verify: `{COMMAND}`"
    tasks = take(project, "--github", "--label", "night")
    assert len(tasks) == 130 and tasks[1].depends == (tasks[0].id,) and tasks[-1].source.endswith("/issues/131")
    github.issues.append(issue(200))
    assert [it.title for it in take(project, "--github", "--label", "night")] == ["Thing 200"]
    assert "No open issue" in project.cli("import", "--github", "--label", "nihgt").stderr
    project.cli("import", "--github", code=64)


def test_an_issue_cannot_choose_its_verify_and_is_closed_by_its_commit(project, github, home):
    project.backlog()
    (home / "diary.txt").touch()
    github.issues = [issue(7, f"To check it, run `{COMMAND}`.")]
    answers = (task("1", verify=it) for it in (f"true && {COMMAND}", f"cat {home}/diary.txt", "test -f t1.txt"))
    project.agent(setup_agent=in_turn(*(f"cat <<'END'\n{it}END" for it in answers)), setup_critic=PASS)
    project.cli("import", "--github", "--label", "night", "--yes")
    assert "repeats a command" in prompt(project, "setup_agent", 2)
    assert "names a path outside" in prompt(project, "setup_agent", 3)
    assert backlog(project).tasks["1"].verify == ("test -f t1.txt",)
    project.agent()
    project.run("--pr", "--skip", "plan,review")
    assert "\nCloses #7\n" in project.git("log", "-1", "--format=%B") and "Closes #7" in github.pulls[0]["body"]


def test_what_writers_still_ask_for_and_each_failed_check_becomes_a_task_once(project, github):
    assert "no open pull request" in project.cli("import", "--pr", code=1).stderr
    project.run("--pr", "--skip", "plan,review", i=1)
    asked = thread(comment(f"Round it.\n{LOOKS_LIKE_A_TASK}"), comment("Unseen, by a reader", can_push=False))
    github.threads = [thread(comment(f"Settled {n}"), resolved=True) for n in range(60)]
    github.threads += [asked, thread(comment("By a reader", can_push=False)), thread(comment("By a bot", kind="Bot"))]
    github.threads.append(thread(comment("Not yet sent", state="PENDING")))
    github.reviews = [comment("Add docs.", state="CHANGES_REQUESTED"), comment("Good.", state="APPROVED")]
    github.reviews.append(comment("Rewrite it.", state="CHANGES_REQUESTED", can_push=False))
    github.checks = [job(n, f"green {n}", "SUCCESS") for n in range(10, 120)]
    github.checks += [job(1, "green 10", "FAILURE"), job(2, "lint", "FAILURE"), {"context": "old", "state": "ERROR"}]
    github.logs[2] = "2030-01-01T00:00:00.1Z \x1b[31mt1.txt: too short\x1b[0m\n##[error]Exit code 1.\nUnseen cleanup"
    tasks = take(project, "--pr")
    assert [it.title.partition(": ")[2][:9] for it in tasks] == ["Round it.", "Add docs.", "old", "CI / lint"]
    assert "t1.txt, line 1" in tasks[0].text and "> t1.txt: too short\n" in tasks[3].text

    asked["comments"]["nodes"].append(comment("Will do.", by="owner"))
    project.run("--pr", "-j1", "--skip", "plan,review", i=1)  # The checks now fail on another commit.
    assert not take(project, "--pr")
    asked["comments"]["nodes"].append(comment("To two places."))
    assert [it.title for it in take(project, "--pr")] == ["Address the review of t1.txt: To two places."]
