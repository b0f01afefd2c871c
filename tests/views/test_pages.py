"""The HTML report and the dashboard, in real Chromium."""

import json
import shlex
from http.client import HTTPConnection
from pathlib import Path
from urllib.parse import urlsplit

from support import needs, nightloop, wait_for
from support.project import task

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
        browser.js("document.querySelector('.chart a[href=\"#task-1\"]').click()")
        assert browser.text("#task-1 .diff .add:last-child").strip() == f"+{night.hostile}"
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
    for selector in (".needs .command code", "output code"):
        nightloop(*shlex.split(browser.text(selector))[1:])
    wait_for(lambda: "It's $(fine)" in browser.text("main"))
    assert "Nothing needs you" in browser.text("main") and browser.js("document.getElementById('task-1').open")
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
    ]
    assert [status for status, _ in replies] == [200, 422, 400, 413, 403, 405]
    assert all(json.loads(text)["appended"] is False for _, text in replies)
    assert state(project) == before
