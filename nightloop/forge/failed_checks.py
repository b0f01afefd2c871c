"""The CI checks that fail on a pull request's last commit, as tasks to import."""

import re
from collections.abc import Collection, Iterator
from typing import Any

from nightloop.forge.gh import GhError, GitHubRepo
from nightloop.forge.target import PullRequest
from nightloop.importers import Item
from nightloop.system.text import excerpt, one_line, plain

_CHECKS = """
query Checks($owner: String!, $name: String!, $after: String, $commit: GitObjectID!) {
  repository(owner: $owner, name: $name) { object(oid: $commit) { ... on Commit { statusCheckRollup {
    contexts(first: 100, after: $after) {
      nodes {
        ... on StatusContext { context state description targetUrl }
        ... on CheckRun {
          databaseId name conclusion title summary detailsUrl
          checkSuite { workflowRun { workflow { name } } }
          annotations(first: 20) { nodes { path message location { start { line } } } }
        }
      }
      pageInfo { hasNextPage endCursor }
    }
  } } } }
}
"""
_FAILED = ("FAILURE", "ERROR", "TIMED_OUT", "STARTUP_FAILURE")
_LOG_KEPT = 6000
_TIME = re.compile(r"^\ufeff?\d{4}-\d\d-\d\dT[\d:.]+Z ", re.MULTILINE)


def failed(
    repository: GitHubRepo, pull_request: PullRequest, open_sources: Collection[str], notes: list[str]
) -> Iterator[Item]:
    """`open_sources` are those of the tasks that are not done. A check that one of them is to mend gets no second."""
    commit = pull_request.head.sha
    checks = repository.nodes(_CHECKS, "object", "statusCheckRollup", "contexts", commit=commit)
    latest = {_name(it): it for it in sorted(checks, key=lambda it: it.get("databaseId") or 0)}
    for name, check in latest.items():
        source = f"{pull_request.url} check {name} at "
        is_taken = any(it.startswith(source) for it in open_sources)
        if (check.get("conclusion") or check.get("state")) in _FAILED and not is_taken:
            details = [f"It failed on commit {commit[:7]}.", *_said(check), _log(repository, check, notes)]
            text = "\n\n".join(filter(None, details))
            yield Item("", f"Make the CI check pass: {name}", details=text, key=source + commit[:12])


def _workflow(check: Any) -> str:
    """Empty unless the check is a job of GitHub Actions."""
    run = (check.get("checkSuite") or {}).get("workflowRun")
    return run["workflow"]["name"] if run else ""


def _name(check: Any) -> str:
    return one_line(" / ".join(filter(None, [_workflow(check), check.get("name") or check["context"]])))


def _said(check: Any) -> Iterator[str]:
    for key in ("detailsUrl", "targetUrl", "title", "summary", "description"):
        yield excerpt(check.get(key) or "", 2000)
    for it in filter(None, (check.get("annotations") or {}).get("nodes", ())):
        yield f"{it['path']}:{it['location']['start']['line']}: {excerpt(it['message'], 500)}"


def _log(repository: GitHubRepo, check: Any, notes: list[str]) -> str:
    """The part that leads up to the first error. What follows that is mostly cleaning up."""
    if not _workflow(check):
        return ""
    try:
        log = repository.download(f"actions/jobs/{check['databaseId']}/logs")
    except GhError as error:
        notes.append(f"The log of {_name(check)} could not be read: {error.said}")
        return ""
    error_line = re.search(r"##\[error\].*", log)
    text = _TIME.sub("", plain(log[: error_line.end() if error_line else None][-4 * _LOG_KEPT :]))
    return f"The end of its log:\n{text[-_LOG_KEPT:].strip()}"
