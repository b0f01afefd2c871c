"""The open issues that have a label, as tasks to import."""

from pathlib import Path

from nightloop import importers
from nightloop.forge import gh
from nightloop.importers.formats import github
from nightloop.importers.markdown import without_comments
from nightloop.importers.records import SourceRecord

# `gh issue list --label` goes through GitHub's search, which lags behind and stops at 1,000.
_ISSUES = """
query Issues($owner: String!, $name: String!, $after: String, $label: String!) {
  repository(owner: $owner, name: $name) { label(name: $label) {
    issues(states: OPEN, first: 100, after: $after) {
      nodes { number title body url }
      pageInfo { hasNextPage endCursor }
    }
  } }
}
"""


def labelled(root: Path, label: str) -> importers.Reading:
    repository = gh.repository(root)
    found = repository.nodes(_ISSUES, "label", "issues", label=label)
    tasks = [github.issue(SourceRecord(it | {"body": without_comments(it["body"])})) for it in found]
    notes = [] if tasks else [f"No open issue of {repository.name} has the label {label}."]
    return importers.from_outside(github.NAME, f"{repository.name}, label {label}", tasks, notes)
