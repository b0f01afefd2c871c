"""What the reviewers of a pull request still ask for, as tasks to import."""

from collections.abc import Iterator
from typing import Any

from nightloop.forge.gh import GitHubRepo
from nightloop.forge.target import PullRequest
from nightloop.importers import Item
from nightloop.importers.markdown import without_comments
from nightloop.system.text import one_line

# `authorAssociation` would not do: a member or a collaborator may have read access alone. And only someone with write
# access may ask for another's permission, which the owner of a fork has not.
_THREADS = """
query Threads($owner: String!, $name: String!, $after: String, $number: Int!) {
  repository(owner: $owner, name: $name) { pullRequest(number: $number) {
    reviewThreads(first: 50, after: $after) {
      nodes {
        isResolved path line
        comments(last: 100) { nodes {
          url body diffHunk isMinimized author { __typename login }
          pullRequestReview { state authorCanPushToRepository }
        } }
      }
      pageInfo { hasNextPage endCursor }
    }
  } }
}
"""
_REVIEWS = """
query Reviews($owner: String!, $name: String!, $after: String, $number: Int!) {
  repository(owner: $owner, name: $name) { pullRequest(number: $number) {
    latestOpinionatedReviews(first: 100, after: $after) {
      nodes { url body state authorCanPushToRepository author { __typename login } }
      pageInfo { hasNextPage endCursor }
    }
  } }
}
"""
_LINES_SHOWN = 12


def unresolved(repository: GitHubRepo, pull_request: PullRequest, notes: list[str]) -> Iterator[Item]:
    def listed(query: str, name: str) -> Iterator[Any]:
        return repository.nodes(query, "pullRequest", name, number=pull_request.number)

    left_out = 0
    for thread in listed(_THREADS, "reviewThreads"):
        if not thread["isResolved"]:
            comments = [it for it in thread["comments"]["nodes"] if it and _is_shown(it)]
            counted = [it for it in comments if _has_write_access(it, it["pullRequestReview"])]
            left_out += len(comments) - len(counted)
            if counted:
                yield _of_thread(thread, counted, pull_request.user.login if pull_request.user else "")
    for review in listed(_REVIEWS, "latestOpinionatedReviews"):
        if review["state"] == "CHANGES_REQUESTED" and _text(review):
            if _has_write_access(review, review):
                title = f"Address the review: {one_line(_text(review), 80)}"
                yield Item("", title, details=_quoted(review), key=review["url"])
            else:
                left_out += 1
    if left_out:
        notes.append(f"Comments by bots, or by people without write access, are left out: {left_out}.")


def _is_shown(comment: Any) -> bool:
    """GitHub also gives users the comments that they have not yet submitted."""
    review = comment["pullRequestReview"]
    return bool(review and review["state"] != "PENDING" and not comment["isMinimized"] and _text(comment))


def _has_write_access(comment: Any, review: Any) -> bool:
    return bool(review["authorCanPushToRepository"]) and (comment["author"] or {}).get("__typename") == "User"


def _of_thread(thread: Any, comments: list[Any], proposer: str) -> Item:
    """The last request names the task, so a further one makes another. The proposer's reply to a reviewer is none."""
    request = ([it for it in comments if it["author"]["login"] != proposer] or comments)[-1]
    place = thread["path"] + (f", line {thread['line']}" if thread["line"] else "")
    code = "\n".join(comments[0]["diffHunk"].splitlines()[-_LINES_SHOWN:])
    details = [f"A review thread on {place}.", *map(_quoted, comments), code and f"It is about these lines:\n{code}"]
    title = f"Address the review of {thread['path'].rpartition('/')[2]}: {one_line(_text(request), 80)}"
    return Item("", title, details="\n\n".join(filter(None, details)), key=request["url"])


def _text(comment: Any) -> str:
    return without_comments(comment["body"]).strip()


def _quoted(comment: Any) -> str:
    return f"{comment['author']['login']} wrote:\n{_text(comment)}"
