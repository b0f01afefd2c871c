"""The user's secrets: which variables commands do not get, and which values are hidden in what they print."""

import json
import re
from collections.abc import Collection, Iterable, Mapping
from fnmatch import fnmatchcase
from urllib.parse import quote

from nightloop.system.git import Repo
from nightloop.system.secret_words import SHORTEST_IN_REPORTS
from nightloop.system.secrets import patterns

HIDDEN = "[hidden]"
SHORTEST = 10  # A shorter value, such as the password `postgres`, also turns up in honest text.


class Secrets:
    def __init__(
        self,
        env: Mapping[str, str],
        repo: Repo | None = None,
        *,
        passed: Collection[str] = (),
        also_secret: Collection[str] = (),
    ) -> None:
        """`passed` and `also_secret` hold names of variables, in which `*` stands for anything."""
        self._repo, self._base = repo, repo.resolve("HEAD") if repo else ""
        self._sources: dict[str, str] = {}  # By each spelling of each value: where it comes from.
        self._spellings: dict[str, set[str]] = {}  # By value, with those that only reports hide.
        self._is_public: dict[str, bool] = {}
        self.passed = list(passed)
        self.withheld: list[str] = []
        for name, value in env.items():
            found = patterns.secrets_in(name, value) or ([value] if matches(name, also_secret) else [])
            self.learn(found, f"the variable {name}")
            if found and not matches(name, passed):
                self.withheld.append(name)

    def learn(self, values: Iterable[str], source: str) -> None:
        """Adds values to those that are hidden and refused. With no source, they are only hidden."""
        spellings: dict[str, set[str]] = {}
        for value in values:
            # Output is read a line at a time. The first and last lines of a key are the same in every key.
            lines = (line.strip() for line in value.splitlines() if not line.startswith("-----"))
            for line in lines:
                if len(line) >= SHORTEST_IN_REPORTS:
                    spellings[line] = {line, json.dumps(line)[1:-1], quote(line, safe="", errors="replace")}
        # New dicts, since other threads read the old ones. The longest come first, as one value may hold another.
        self._spellings = self._spellings | spellings
        sources = {it: source for line in spellings if len(line) >= SHORTEST for it in spellings[line]} | self._sources
        self._sources = dict(sorted(sources.items(), key=lambda item: -len(item[0])))

    def compare_with(self, commit: str) -> None:
        """Names the commit whose values are no secret, where that is not HEAD."""
        self._base, self._is_public = commit, {}

    def environment(self, env: Mapping[str, str], granted: Collection[str] = ()) -> dict[str, str]:
        """`env` less the withheld variables, except those that `granted` names."""
        dropped = {name for name in self.withheld if not matches(name, granted)}
        return {name: value for name, value in env.items() if name not in dropped}

    def hide(self, text: str) -> str:
        for value in self._found_in(text):
            text = text.replace(value, HIDDEN)
        return text

    def sources_in(self, text: str) -> list[str]:
        """Says where the secrets in `text` come from, as in "the variable API_KEY"."""
        return list(dict.fromkeys(filter(None, (self._sources[value] for value in self._found_in(text)))))

    def spellings_of_those_in(self, text: str) -> list[str]:
        """Every spelling of each value that `text` holds in any spelling."""
        return [
            spelling
            for value, spellings in self._spellings.items()
            if any(it in text for it in spellings) and not self._is_in_base(value)
            for spelling in spellings
        ]

    def withheld_named_in(self, text: str) -> list[str]:
        return [name for name in self.withheld if re.search(rf"(?<!\w){re.escape(name)}(?!\w)", text)]

    def _found_in(self, text: str) -> list[str]:
        return [value for value in self._sources if value in text and not self._is_in_base(value)]

    def _is_in_base(self, value: str) -> bool:
        """A value that the project has committed is no secret. It goes to git on stdin, where `ps` cannot see it."""
        if not (self._repo and self._base):
            return False
        if value not in self._is_public:
            search = self._repo.bare.attempt("grep", "-q", "-F", "-f", "-", self._base, stdin=value)
            self._is_public[value] = search.code == 0
        return self._is_public[value]


def matches(name: str, names: Collection[str]) -> bool:
    return any(fnmatchcase(name, pattern) for pattern in names)
