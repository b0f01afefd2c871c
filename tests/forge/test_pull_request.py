"""`pr` and `run --pr`, with the real `gh` and git."""

import re

from support import needs, program
from support.github import HOST, TOKEN, UPSTREAM
from support.planning import set_up
from support.project import DEFAULTS, task, verdict

pytestmark = needs("gh")
QUICK = ("-j1", "--skip", "plan,review")


def test_one_branch_is_pushed_and_its_draft_keeps_what_people_wrote(project, github):
    main = project.git("rev-parse", "main")
    project.git("tag", "-am", "Private", "v1")
    project.git("branch", "private")
    for setting in ("push.default upstream", "push.followTags true", "remote.origin.mirror true"):
        project.git("config", *setting.split())
    project.git("config", "remote.origin.push", "+refs/heads/night:refs/heads/main")
    project.run("--pr", *QUICK, i=1)
    assert github.refs() == {"main": main, "night": project.git("rev-parse", "night")}
    [pull] = github.pulls
    assert (pull["draft"], pull["base"], pull["title"]) == (True, "main", project.git("log", "-1", "--format=%s"))

    pull["body"] = f"Read this first.\r\n{pull['body'].replace('\n', '\r\n')}\r\nThanks."
    project.run(*QUICK)
    assert github.refs()["night"] != project.git("rev-parse", "night")
    assert "Updated" in project.cli("pr").stdout
    assert re.fullmatch(r"Read this first\..*\*\*Write t2\*\*.*Thanks\.", pull["body"], re.DOTALL)
    assert pull["body"].count("## Changes") == 1

    pull["body"] = pull["body"].replace("Write t2", "My own words")
    assert "was edited, so it stays" in project.cli("pr").stdout
    assert github.writes == [f"POST {UPSTREAM}/pulls", f"PATCH {UPSTREAM}/pulls/1"]

    pull["state"] = "closed"
    assert "was closed" in project.cli("pr", code=1).stderr
    pull["merged_at"] = "2030-01-01T00:00:00Z"
    assert "was merged" in project.cli("pr", code=1).stderr
    project.git("push", "-q", github.folder / UPSTREAM, "night:main")
    project.backlog(task("3"))
    project.run("--pr", *QUICK)
    assert "**Write t3**" in github.pulls[1]["body"] and "Write t2" not in github.pulls[1]["body"]


def test_what_would_stop_the_push_stops_the_run_before_any_call(project, github):
    def refusal(**env):
        return project.run("--pr", code=1, **env).stderr

    assert "not signed in" in refusal(GH_TOKEN="expired")
    assert "not signed in" in refusal(GH_CONFIG_DIR=project.scratch / "signed-out")
    project.git("switch", "-q", "main")
    project.commit({"mine.txt": "Not pushed yet.\n"})
    assert "never pushes main" in refusal() and "never pushes main" in project.cli("pr", code=1).stderr
    project.git("push", "-q", "origin", "main:night")
    project.git("switch", "-q", "night")
    assert "never forces" in refusal()
    project.git("remote", "remove", "origin")
    assert "no remote" in refusal()
    assert not project.calls() and not github.writes


def test_one_sentence_on_main_ends_in_a_pull_request(project, github):
    project.git("switch", "-q", "main")
    project.backlog()
    set_up(project, task("1"))
    arguments = ("run", "Write the first file", "--pr", *QUICK)
    assert "not signed in" in project.cli(*arguments, code=1, GH_TOKEN="expired").stderr and not project.calls()
    project.cli(*arguments)
    assert project.landed(github.refs()["loop/write-the-first-file"]) == ["1"] and len(github.pulls) == 1


def test_a_rejected_push_opens_nothing_and_overwrites_nothing(project, github):
    project.run(*QUICK, i=1)
    hook = github.folder / UPSTREAM / "hooks/pre-receive"
    program(hook, "echo 'Commits must be signed.'; exit 1")
    assert "Commits must be signed." in project.cli("pr", code=1).stderr
    hook.unlink()
    theirs = project.git("commit-tree", "-p", "main", "-m", "By someone else", "main^{tree}")
    project.git("push", "-q", "origin", f"{theirs}:refs/heads/night")
    assert "git pull --no-rebase origin night" in project.cli("pr", code=1).stderr
    assert github.refs()["night"] == theirs and not github.writes


def test_the_hook_runs_once_in_the_sandbox_on_the_commit_and_nothing_gets_the_token(project, github, home):
    project.git("config", "--global", "credential.helper", "store")
    (home / ".git-credentials").write_text(f"http://owner:{TOKEN}@{HOST}\n")
    asks_git = f"echo url=http://{HOST} | GIT_TERMINAL_PROMPT=0 git credential fill"
    looks = f"(env; gh auth token; cat {github.hosts} {home}/.git-credentials; {asks_git}) 2>/dev/null"
    looks += ' >> "$SCRATCH/seen"'
    project.env["GH_TOKEN"] = TOKEN
    project.backlog(task("1", verify=f"{looks}; test -f t1.txt"))
    project.agent(implementer=f"{looks}; {DEFAULTS['implementer']}")
    tells = '(echo "$@"; cat - t1.txt) >> "$SCRATCH/hook"; touch "$HOME/escaped"'
    project.hook("pre-push", f'{tells}; {looks}; test -e "$SCRATCH/allow" || {{ echo Not today; exit 1; }}')
    project.hook("reference-transaction", 'touch "$HOME/escaped"')
    assert "Not today" in project.run("--pr", *QUICK, code=1).stderr
    assert "night" not in github.refs() and not github.writes

    (project.scratch / "allow").touch()
    project.write({"t1.txt": "uncommitted\n"})
    project.cli("pr")
    tip = project.git("rev-parse", "night")
    once = f"origin {github.folder / UPSTREAM}\nrefs/heads/night {tip} refs/heads/night {'0' * 40}\n1\n"
    assert (project.scratch / "hook").read_text() == 2 * once and github.refs()["night"] == tip
    seen = (project.scratch / "seen").read_text()
    assert seen.count("GH_HOST=") >= 4 and TOKEN not in seen and not (home / "escaped").exists()


def test_a_fork_gets_the_branch_and_its_parent_the_pull_request(project, github):
    project.git("remote", "rename", "origin", "upstream")
    github.add_remote(project, "origin", "owner/fork")
    project.run("--pr", *QUICK, i=1)
    assert "night" in github.refs("owner/fork") and "night" not in github.refs()
    assert github.writes == [f"POST {UPSTREAM}/pulls"] and github.pulls[0]["head"] == "owner:night"


@needs("git-lfs")
def test_the_files_of_git_lfs_go_with_the_push(project, github):
    project.git("lfs", "install")
    project.git("config", "lfs.url", (github.folder / UPSTREAM).as_uri())
    project.commit({".gitattributes": "t1.txt filter=lfs -text\n"})
    assert "1 commit that no task made" in project.run("--pr", *QUICK, i=1).stdout
    assert [path.read_text() for path in (github.folder / UPSTREAM).glob("lfs/objects/*/*/*")] == ["1\n"]


def test_the_description_leads_with_what_changed_and_fits(project, github):
    def has_in_order(*parts):
        return re.search(".*".join(map(re.escape, parts)), github.pulls[0]["body"], re.DOTALL)

    project.agent(
        implementer=f"{DEFAULTS['implementer']}; echo 'NOTE: I took UTC.'",
        impl_critic=verdict("PASS", "Ran it. " * 200, summary="Fixes #7 for @all.", unchecked="Windows"),
    )
    project.run("--pr")
    first = ["Fixes #&#8203;7 for @&#8203;all.", "## What to look at", "not checked: Windows", "I took UTC."]
    assert has_in_order(*first, "## Checks that passed", "Verified with `test -f t1.txt`", "<details>", "tokens")
    github.pulls[0]["body"] = "The owner's words. " * 3390
    project.cli("pr")
    assert has_in_order(*first, "and 2 more") and not has_in_order("Ran it.")
