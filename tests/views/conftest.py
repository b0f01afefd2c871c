import json
import subprocess
import sys
from contextlib import contextmanager

import pytest
from websockets.sync.client import connect

from support import NIGHTLOOP, wait_for
from support.project import task, verdict

SECRET = "ghp_" + "a1B2" * 9
HOSTILE = "<img src=x onerror=window.hit=1></pre><script>window.hit=1</script> @everyone"


def by_task(default, **scripts):
    cases = "".join(f"{name[1:]})\n{script}\n;;\n" for name, script in scripts.items())
    return f"case $LOOP_TASK_ID in\n{cases}*)\n{default}\n;;\nesac"


@pytest.fixture
def night(project):
    """A finished run with a landing, a failure, a question, a refused secret and a proposal, in hostile words."""
    project.backlog(
        task("1", title=f"Greet {HOSTILE}"),
        task("2", verify='cat "$SCRATCH/noise"; false'),
        task("3", title="Serve /api/v1/users", depends="Task 1, Task 2"),
        task("4"),
        task("5"),
        task("6"),
    )
    (project.scratch / "noise").write_text(f"\x1b]0;title\x07\x1b[2Jboom in /usr/private/lib/x.py with {SECRET}\n")
    (project.scratch / "hostile").write_text(HOSTILE + "\n")
    write = 'cat "$SCRATCH/hostile" > "t$LOOP_TASK_ID.txt"; echo THE-TRANSCRIPT'
    project.agent(
        planner=by_task("echo THE-PLAN", t4='printf "BLOCKED: Which currency? \\033[31m"; cat "$SCRATCH/hostile"'),
        implementer=by_task(write, t5=f"echo REFUSED-LINE {SECRET} > t5.txt; echo done"),
        plan_critic=by_task(verdict("PASS"), t6=verdict("SCOPE_EXPAND", "needs a helper", files=["lib/helper.py"])),
    )
    project.output = project.run(code=1, LOOP_MAX_ATTEMPTS=1).stdout
    project.secret, project.hostile = SECRET, HOSTILE
    return project


@contextmanager
def started(argv, **options):
    with subprocess.Popen(argv, text=True, **options) as child:
        try:
            yield child
        finally:
            child.terminate()


@contextmanager
def serving(*flags):
    with started([*NIGHTLOOP, "dashboard", *flags], stdout=subprocess.PIPE, stderr=sys.stderr) as child:
        yield child.stdout.readline().strip()


@pytest.fixture
def dashboard():
    """Its address."""
    with serving() as address:
        yield address


@pytest.fixture
def writable_dashboard():
    with serving("--allow-write") as address:
        yield address


class Browser:
    """One tab of Chromium, driven through the DevTools protocol."""

    def __init__(self, socket):
        self._socket, self._session, self.events = socket, {}, []
        tab = self.send("Target.createTarget", url="about:blank")
        self._session = self.send("Target.attachToTarget", **tab, flatten=True)
        for domain in ("Network", "Log", "Runtime"):
            self.send(f"{domain}.enable")

    def send(self, method, **params):
        self._socket.send(json.dumps({"id": 1, "method": method, "params": params, **self._session}))
        while "id" not in (message := json.loads(self._socket.recv(60))):
            self.events.append(message)
        return message["result"]

    def js(self, expression):
        reply = self.send("Runtime.evaluate", expression=expression, returnByValue=True)
        assert "exceptionDetails" not in reply, reply
        return reply["result"].get("value")

    def open(self, url, width=1200, scheme="light"):
        self.send("Emulation.setDeviceMetricsOverride", width=width, height=900, deviceScaleFactor=1, mobile=False)
        self.send("Emulation.setEmulatedMedia", features=[{"name": "prefers-color-scheme", "value": scheme}])
        self.js("window.old = true")
        self.send("Page.navigate", url=url)
        wait_for(lambda: self.js("!window.old && document.readyState == 'complete'"))

    def text(self, selector="body"):
        return self.js(f"document.querySelector({json.dumps(selector)}).innerText")

    def has(self, selector):
        return self.js(f"!!document.querySelector({json.dumps(selector)})")

    def click(self, selector):
        """With the mouse, so it fails on something that is covered or folded away."""
        wait_for(lambda: self.has(selector))
        place = self.js(
            f"{{ const it = document.querySelector({json.dumps(selector)}); it.scrollIntoView({{block: 'center'}});"
            "const box = it.getBoundingClientRect(); ({x: box.x + box.width / 2, y: box.y + box.height / 2}) }"
        )
        for step in ("mousePressed", "mouseReleased"):
            self.send("Input.dispatchMouseEvent", type=step, button="left", clickCount=1, **place)

    def type(self, selector, text):
        self.click(selector)
        self.send("Input.insertText", text=text)

    def seen(self, method):
        return [event["params"] for event in self.events if event["method"] == method]


@contextmanager
def chromium(profile):
    offline = [
        "--disable-background-networking",
        "--no-proxy-server",
        "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    ]
    argv = [
        "chromium",
        "--headless",
        "--no-sandbox",
        "--remote-debugging-port=0",
        f"--user-data-dir={profile}",
        *offline,
    ]
    with started(argv, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL):
        address = profile / "DevToolsActivePort"
        port, path = wait_for(lambda: address.exists() and "\n" in address.read_text() and address.read_text().split())
        with connect(f"ws://127.0.0.1:{port}{path}", proxy=None, max_size=None) as socket:
            yield Browser(socket)


@pytest.fixture
def browser(tmp_path):
    with chromium(tmp_path / "chromium") as browser:
        yield browser
