"""A loopback stand-in for GitHub's API, for the real `gh`. Its repositories are bare ones on this machine.

`gh` speaks plain HTTP to the host github.localhost, and is given the stand-in as its proxy.
"""

import json
import re
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, unquote, urlsplit

HOST = "github.localhost"
TOKEN = "gho_" + "Decoy123" * 4 + "abcd"
UPSTREAM = "team/project"
NOT_FOUND = 404, {"message": "Not Found"}


class GitHub(ThreadingHTTPServer):
    def __init__(self, folder):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.folder = folder
        self.pulls, self.issues, self.threads, self.reviews, self.checks, self.logs = [], [], [], [], [], {}
        self.writes = []
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def server_close(self):
        self.shutdown()
        super().server_close()

    def environment(self):
        proxies = dict.fromkeys(("http_proxy", "https_proxy"), f"http://127.0.0.1:{self.server_port}")
        proxies["no_proxy"] = ""
        quiet = {"GH_NO_UPDATE_NOTIFIER": "1", "GH_TELEMETRY": "0", "DO_NOT_TRACK": "1"}
        return {"GH_HOST": HOST, **quiet, **proxies, **{name.upper(): value for name, value in proxies.items()}}

    def sign_in(self, home):
        """As `gh auth login` does where there is no keyring."""
        hosts = home / ".config/gh/hosts.yml"
        hosts.parent.mkdir(parents=True)
        hosts.write_text(f"{HOST}:\n    user: owner\n    oauth_token: {TOKEN}\n")
        return hosts

    def add_remote(self, project, remote="origin", name=UPSTREAM):
        url, bare = f"http://{HOST}/{name}.git", self.folder / name
        project.git("clone", "-q", "--bare", "--single-branch", "--branch", "main", ".", bare)
        project.git("remote", "add", remote, url)
        project.git("config", f"url.{bare}.pushInsteadOf", url)
        project.git("update-ref", f"refs/remotes/{remote}/main", "main")

    def refs(self, name=UPSTREAM):
        listed = subprocess.run(["git", "show-ref"], cwd=self.folder / name, capture_output=True, text=True).stdout
        return {line.split()[1].removeprefix("refs/heads/"): line.split()[0] for line in listed.splitlines()}

    def answer(self, method, url, body):
        if url.path == "/graphql":
            return 200, {"data": {"repository": self._repository(body["query"], body["variables"])}}
        name, path = re.fullmatch(r"/repos/([^/]+/[^/]+)/(.*)", unquote(url.path)).groups()
        if method != "GET":
            self.writes.append(f"{method} {name}/{path}")
            if len(body["body"]) > 65536:
                return 422, {"message": "Validation Failed", "errors": [{"message": "body is too long"}]}
        match method, path.split("/"):
            case "GET", ["branches", *branch]:
                commit = self.refs(name).get("/".join(branch))
                return (200, {"commit": {"sha": commit}}) if commit else NOT_FOUND
            case "GET", ["pulls"]:
                return 200, [self._pull(it) for it in self.pulls[::-1] if [it["head"]] == parse_qs(url.query)["head"]]
            case "POST", ["pulls"]:
                self.pulls.append(body | {"number": len(self.pulls) + 1, "state": "open"})
                return 201, self._pull(self.pulls[-1])
            case _, ["pulls", number]:
                self.pulls[int(number) - 1] |= body or {}
                return 200, self._pull(self.pulls[int(number) - 1])
            case "GET", ["actions", "jobs", job, "logs"] if int(job) in self.logs:
                return 200, self.logs[int(job)]
        return NOT_FOUND

    def _pull(self, pull):
        branch = pull["head"].partition(":")[2]
        if pull["state"] == "open":
            pull["sha"] = self.refs(pull.get("head_repo", UPSTREAM))[branch]
        return pull | {
            "html_url": f"http://{HOST}/{UPSTREAM}/pull/{pull['number']}",
            "head": {"ref": branch, "sha": pull["sha"]},
            "base": {"ref": pull["base"], "sha": self.refs()[pull["base"]]},
            "user": {"login": "owner"},
        }

    def _repository(self, query, variables):
        def page(nodes):
            start = int(variables["after"] or 0)
            end = start + int(re.search(r"first: (\d+), after", query)[1])
            return {"nodes": nodes[start:end], "pageInfo": {"hasNextPage": end < len(nodes), "endCursor": str(end)}}

        match re.search(r"query (\w+)", query)[1]:
            case "Issues":
                found = [issue for label, issue in self.issues if label == variables["label"]]
                return {"label": {"issues": page(found)} if found else None}
            case "Threads":
                return {"pullRequest": {"reviewThreads": page(self.threads)}}
            case "Reviews":
                return {"pullRequest": {"latestOpinionatedReviews": page(self.reviews)}}
            case "Checks":
                return {"object": {"statusCheckRollup": {"contexts": page(self.checks)} if self.checks else None}}
        name = f"{variables['owner']}/{variables['name']}"
        return {"nameWithOwner": name, "url": f"http://{HOST}/{name}", "defaultBranchRef": {"name": "main"}}


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"] or 0)) or "null")
        if (self.headers["Authorization"] or "").endswith(TOKEN):
            status, answer = self.server.answer(self.command, urlsplit(self.path), body)
        else:
            status, answer = 401, {"message": "Bad credentials"}
        is_text = isinstance(answer, str)
        self.send_response(status)
        self.send_header("Content-Type", "text/plain" if is_text else "application/json")
        self.end_headers()
        self.wfile.write((answer if is_text else json.dumps(answer)).encode())

    do_POST = do_PATCH = do_GET

    def log_message(self, *_):
        pass
