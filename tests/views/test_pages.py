"""The HTML report and the dashboard, in real Chromium."""

import html
import json
import re
import shlex
from http.client import HTTPConnection
from pathlib import Path
from urllib.parse import urlsplit

from nightloop.views.web.diffs import Painter
from support import needs, nightloop, wait_for
from support.project import Project, gate, task, verdict

JUDGMENT = {"decision": "-keep", "reward": "positive", "reason_summary": "It's $(fine)"}


def request(url, path="/", body=None, *, token=True, **headers):
    address = urlsplit(url)
    connection = HTTPConnection(address.netloc)
    connection.request("GET" if body is None else "POST", path + f"?{address.query}" * token, body, headers)
    with connection.getresponse() as reply:
        return reply.status, reply.read().decode()


def state(project):
    return {path: path.read_bytes() for path in project.state.rglob("*") if path.is_file()}


@needs("chromium")
def test_the_report_is_one_page_whose_text_stays_text(night, browser):
    page = Path(night.cli("report", "--html").stdout.strip())
    assert not any(it in page.read_text() for it in (night.secret, "REFUSED-LINE", "THE-TRANSCRIPT"))
    backgrounds = set()
    for width, scheme in ((1200, "light"), (360, "dark")):
        browser.open(page.as_uri(), width, scheme)
        browser.js("document.querySelector('.chart a[href=\"#landed-1\"]').click()")
        assert browser.text("#landed-1 .diff .add:last-child").strip() == f"+{night.hostile}"
        browser.js("document.querySelectorAll('details').forEach(it => it.open = true)")
        assert browser.js("document.documentElement.scrollWidth <= innerWidth")
        backgrounds.add(browser.js("getComputedStyle(document.body).backgroundColor"))
    assert len(backgrounds) == 2 and browser.js("[window.hit ?? 0, document.images.length]") == [0, 0]
    counts = [browser.js(f"document.querySelectorAll('{it}').length") for it in (".lane", "#graph rect", "#graph path")]
    assert counts == [5, 3, 2]
    assert "implementing" in browser.text(".spending") and "gains a secret" in browser.text("#task-5")
    assert {it["request"]["url"] for it in browser.seen("Network.requestWillBeSent")} <= {page.as_uri(), "data:,"}
    assert not browser.seen("Log.entryAdded") + browser.seen("Runtime.exceptionThrown")


@needs("chromium")
def test_the_dashboard_is_live_and_drafts_commands_that_work(project, dashboard, browser):
    project.backlog(task("1"), task("2", mark="!"))
    project.run("--skip", "plan,review", code=1)
    browser.open(dashboard)
    assert "waits on you" in browser.text()
    browser.open(browser.js("document.querySelector('h3 a').href"))
    browser.js("document.getElementById('task-1').open = true")
    for name, value in JUDGMENT.items():
        browser.js(f"document.getElementById('reward').elements.{name}.value = {json.dumps(value)}")
    browser.js("document.getElementById('reward').requestSubmit()")
    wait_for(lambda: "It is valid" in browser.text("output"))
    assert "--allow-write" in browser.text("header") and not browser.has("[data-post^='/decide']")
    for selector in (".needs .command code", "output code"):
        nightloop(*shlex.split(browser.text(selector))[1:])
    browser.click("output [data-copy]")
    browser.type("#reward [name=follow_up]", "More")
    assert not browser.js("document.querySelector('output').checkVisibility()")
    browser.click("#reward > button")
    wait_for(lambda: "--follow-up=More" in browser.text("output"))
    assert browser.text("output [data-copy]") == "Copy"
    wait_for(lambda: "It's $(fine)" in browser.text("main"))
    assert "with 1 task left" in browser.text("#needs") and browser.js("document.getElementById('task-1').open")
    assert not browser.seen("Log.entryAdded") + browser.seen("Runtime.exceptionThrown")


def test_the_dashboard_answers_only_its_address_and_changes_nothing(project, dashboard):
    project.backlog(task("1"))
    project.run("--skip", "plan,review")
    before, good = state(project), json.dumps(JUDGMENT)
    assert dashboard.startswith("http://127.0.0.1:")
    assert [request(dashboard, path)[0] for path in ("/", "/project/project", "/project/../x")] == [200, 200, 404]
    assert json.loads(request(dashboard, "/status.json")[1])["projects"][0]["health"] == "done"
    assert request(dashboard, token=False)[0] == request(dashboard + "x")[0] == 403
    assert request(dashboard, Host="example.test")[0] == 403
    replies = [
        request(dashboard, "/reward/dry-run", good),
        request(dashboard, "/reward/dry-run", json.dumps(JUDGMENT | {"reward": "great"})),
        request(dashboard, "/reward/dry-run", "[1"),
        request(dashboard, "/reward/dry-run", "", **{"Content-Length": "999999"}),
        request(dashboard, "/reward/dry-run", good, Origin="http://example.test"),
        request(dashboard, "/reward", good),
        request(dashboard, "/decide/undo", '{"task_id": "1"}'),
    ]
    assert [status for status, _ in replies] == [200, 422, 400, 413, 403, 405, 405]
    assert all(json.loads(text)["appended"] is False for _, text in replies)
    assert state(project) == before


def test_a_report_hides_the_runs_secrets_and_the_home_path_and_leaves_code_alone(home, tmp_path):
    project = Project.create(home / "app", tmp_path / "scratch")
    secrets = {"DB_PASSWORD": "hunter22", "SHOP_KEY": "quoted-in-a-task", "PGPASSWORD": "postgres"}
    code = 'API_TOKEN=os.environ.get("X")\npassword = "not-a-real-one"\nURL = "postgres://me:pw@db/<b>"\n'
    (project.scratch / "code").write_text(code)
    project.backlog(
        task("1", title="Go to quoted-in-a-task", files="t1.py", verify='test -f t1.py && echo "$PWD $DB_PASSWORD"'),
        task("2", verify="false", depends="Task 1"),
    )
    project.agent(implementer='cp "$SCRATCH/code" t1.py; touch t2.txt; [ $LOOP_TASK_ID = 2 ] || rm t2.txt; echo done')
    project.run(code=1, LOOP_MAX_ATTEMPTS=1, LOOP_PASS_ENV="DB_PASSWORD", **secrets)
    project.backlog(task("2", title="Not in postgres", mark="!"))
    project.run(code=1, **secrets)
    page = Path(project.cli("report", "--html").stdout.strip()).read_text()
    assert "~/app [hidden]" in page and "As of " in page
    for text in (page, project.cli("show", "1").stdout, project.cli("status", "--json").stdout):
        assert "hunter22" not in text and "quoted-in" not in text
    assert str(home) not in page and "hunter22" not in project.read(".loop-agent/seen_secrets.jsonl")
    diff = re.search(r'<pre class="diff">(.*?)</pre>', page, re.DOTALL)[1]
    assert '<b class="s">&#34;X&#34;</b>' in diff
    assert html.unescape(re.sub("<.*?>", "", diff)).strip() == project.git("diff", "HEAD~", "HEAD")


def test_a_diff_is_coloured_within_bounds_and_never_altered():
    def painted(hunk):
        patch = f"diff --git a/a.py b/a.py\n--- a/a.py\n+++ b/a.py\n@@ -9,4 +9,4 @@\n{hunk}"
        markup = str(painter.html(patch))
        assert html.unescape(re.sub("<.*?>", "", markup)) == f"{patch}\n"
        return re.findall('<b class="k">(.*?)</b>', markup)

    painter = Painter()
    assert painted(' if in a docstring.\n """\n-return "<a\n+raise E\n\\ No newline at end of file') == [
        "return",
        "raise",
    ]
    assert not painted("+pass\n" * 6000 + "+")
    assert [bool(painted("+pass\n" * 4000 + "+")) for _ in range(9)] == [True] * 7 + [False] * 2


def test_an_earlier_night_keeps_its_diff_and_projects_of_one_name_differ(tmp_path, dashboard):
    first, second = (Project.create(tmp_path / name / "app", tmp_path / f"{name}-s") for name in ("work", "play"))
    first.backlog(task("1"), task("2"))
    first.run("--skip", "plan,review", i=1)
    events = first.state / "events.jsonl"
    events.write_text(re.sub(r'(?<="timestamp": ")\d{4}', "2020", events.read_text()))
    first.run("--skip", "plan,review")
    page = Path(first.cli("report", "--html").stdout.strip()).read_text()
    assert 'id="landed-1"' not in page and 'id="landed-2"' in page and "+++ b/t1.txt" in page
    second.backlog(task("1"))
    second.agent(planner="""echo '{"resets_at": 4000000000}'; exit 75""")
    second.run(code=2)
    links = dict(re.findall(r'<a href="(/project/\w+)[^>]*>(.*?)</a>', request(dashboard)[1]))
    assert list(links.values()) == ["play/app", "work/app"]
    header = request(dashboard, next(iter(links)))[1].partition("</header>")[0]
    assert "<h1>play/app</h1>" in header and "usage limit until" in header


@needs("chromium")
def test_every_decision_can_be_made_on_the_page(night, writable_dashboard, browser):
    def press(form, expected):
        browser.click(f"#{form} > button")
        wait_for(lambda: expected in browser.text("#said") + browser.text("main"))

    browser.open(writable_dashboard.replace("/?", "/project/project?"), 360, "dark")
    browser.type("#need-question-4-answer textarea", "your answer")
    press("need-question-4-answer", "only a placeholder")
    browser.send("Input.insertText", text=" is <b>€</b>")
    press("need-question-4-answer", "): your answer is <b>€</b>")
    press("need-scope-6-accept", "may also change: lib/helper.py")
    wait_for(lambda: not browser.has("#need-scope-6"))
    browser.click("#task-2 > summary")
    press("task-2 [id$=restore]", "is on the branch")
    press("task-2-skip", "is set aside")
    browser.type("#need-secret-5-retry textarea", "Read the environment")
    press("need-secret-5-retry", "Task 5 is pending again")
    press("run-pause", "Paused.")
    press("run-resume", "Resumed")
    browser.click("#landed-1 > summary")
    browser.type("#landed-1-revise textarea", "Be polite")
    press("landed-1-revise", "revises task 1")
    assert browser.js("document.documentElement.scrollWidth <= innerWidth")
    browser.click("#landed-1-undo [name=skip]")
    press("landed-1-undo", "is reverted on main")
    for name in ("decision", "reason_summary"):
        browser.type(f"#reward [name={name}]", "keep")
    press("reward", "Recorded: positive")

    assert [it["note"] for it in night.events("answer")] == ["your answer is <b>€</b>"]
    states = {task_id: "skipped" if it["skipped"] else it["state"] for task_id, it in night.tasks().items()}
    assert states == dict.fromkeys("12", "skipped") | dict.fromkeys("34567", "pending")
    assert not (night.root / "t1.txt").exists() and "restored-task-2" in night.git("branch")
    assert "positive on run" in night.read(".loop-agent/report.md")
    assert not browser.seen("Runtime.exceptionThrown") and not browser.js("window.hit")


def test_a_write_needs_the_token_the_origin_and_a_valid_decision(project, writable_dashboard):
    project.backlog(task("1"))
    project.run("--skip", "plan,review", i=1)
    url, undo, before = writable_dashboard, '{"task_id": "1"}', project.events()
    replies = [
        request(url, "/decide/undo", undo, token=False),
        request(url, "/decide/undo", undo, Origin="http://example.test"),
        request(url, "/decide/undo", undo, Origin="null"),
        request(url, "/decide/undo", undo, Host="example.test"),
        request(url, "/decide/undo"),
        request(url, "/decide/undo", "{}"),
        request(url, "/decide/undo", '{"task_id": "1", "froce": "true"}'),
        request(url, "/decide/run", undo),
    ]
    assert [status for status, _ in replies] == [403, 403, 403, 403, 404, 422, 422, 422]
    assert project.events() == before


@needs("chromium")
def test_an_update_keeps_the_readers_place(project, writable_dashboard, browser):
    project.backlog(*(task(str(n)) for n in range(1, 4)), *(task(str(n), depends="Task 3") for n in range(4, 40)))
    critic = f"[ $LOOP_TASK_ID != 3 ] || {{ {gate('critic')}; }}\n{verdict('PASS', 'It counts well')}"
    project.agent(implementer='seq 300 > "t$LOOP_TASK_ID.txt"; echo done', impl_critic=critic)
    run = project.start("run", "-i3", "-j1", "--skip", "plan")
    try:
        project.reach("critic")
        browser.open(writable_dashboard.replace("/?", "/project/project?"))
        browser.click("#task-3 > summary")
        browser.click("#task-3 .diff")
        browser.js(
            "window.diff = document.querySelector('#task-3 .diff'); diff.scrollTop = 500;"
            "document.querySelector('#task-3 .part summary').focus({preventScroll: true});"
            "getSelection().selectAllChildren(diff.querySelector('.hunk'))"
        )
        place = (
            "[Math.round(diff.getBoundingClientRect().top), diff.scrollTop, String(getSelection()).trim(),"
            " document.activeElement.parentElement.id, diff.checkVisibility()]"
        )
        before = browser.js(place)
        assert before[1:] == [500, "@@ -0,0 +1,300 @@", "task-3-Task", True]
    finally:
        project.open("critic")
    project.finish(run)
    wait_for(lambda: browser.has("#landed-3") and "No run is going" in browser.text("#needs"))
    assert "It counts well" in browser.text("#task-3")
    after = browser.js(place)
    assert abs(after[0] - before[0]) <= 1 and after[1:] == before[1:]
