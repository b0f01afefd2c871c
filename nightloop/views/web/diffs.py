"""Diffs as HTML, with each file's code coloured for its language."""

import posixpath
import re
from collections.abc import Iterator
from functools import cache, lru_cache
from itertools import groupby

from markupsafe import Markup, escape
lazy from pygments.lexer import Lexer
lazy from pygments.lexers import find_lexer_class_for_filename

from nightloop.views import attempt_details, redaction

# Pygments reads only a few hundred thousand characters a second, so a page colours no more than this.
_PAGE_LIMIT, _HUNK_LIMIT = 200_000, 30_000
_COST_OF_A_FILE = 1000  # Finding its language takes about as long as colouring this many characters.
_MINIFIED = re.compile(r"^.{1000}", re.MULTILINE)
_CODE = ("add", "del", "same")
_CLASSES = {
    "Token.Comment": "c",
    "Token.Keyword": "k",
    "Token.Operator.Word": "k",
    "Token.Name.Tag": "k",
    "Token.Literal.String": "s",
    "Token.Literal.Number": "n",
    "Token.Name.Builtin": "n",
    "Token.Name.Attribute": "n",
    "Token.Name.Function": "f",
    "Token.Name.Class": "f",
    "Token.Name.Decorator": "f",
    "Token.Generic.Heading": "f",
    "Token.Generic.Subheading": "f",
}
_AT_TOP = re.compile(r"@@ -[01]\b")
_FIRST_MARK = re.compile(r'(?P<opens>"""\S|[:=(,]\s*[rfb]?"""|/\*)|"""$|\s\*/$', re.MULTILINE)

Hunk = tuple[tuple[str, str], ...]  # Stretches of lines, each with its kind.


class Painter:
    """For one page. Once it has coloured its share, diffs keep only the colours of added and removed lines."""

    def __init__(self) -> None:
        self._room = _PAGE_LIMIT

    def html(self, patch: str) -> Markup:
        """Of a diff whose secrets are hidden already."""
        stretches = self._stretches(redaction.without_home(patch))
        return Markup("".join(f'<span class="{kind}">{html}</span>' for kind, html in stretches))

    def _stretches(self, patch: str) -> Iterator[tuple[str, str]]:
        lexer, is_at_top = None, False
        for is_code, group in groupby(attempt_details.diff_sections(patch), lambda it: it[0] in _CODE):
            hunk = tuple(group)
            if is_code and lexer and self._takes("".join(text for _, text in hunk)):
                yield from _coloured(hunk, lexer, is_at_top)
                continue
            for kind, text in hunk:
                if kind == "file":
                    self._room -= _COST_OF_A_FILE
                    lexer = _lexer(posixpath.basename(text.rstrip('"\n'))) if self._room > 0 else None
                is_at_top = bool(_AT_TOP.match(text))
                yield kind, escape(text)

    def _takes(self, code: str) -> bool:
        if len(code) > min(self._room, _HUNK_LIMIT) or _MINIFIED.search(code):
            return False
        self._room -= len(code)
        return True


@cache
def _lexer(file_name: str) -> Lexer | None:
    found = find_lexer_class_for_filename(file_name)
    return found() if found else None


@lru_cache(maxsize=500)  # A live page asks for the same diff again and again.
def _coloured(hunk: Hunk, lexer: Lexer, is_at_top: bool) -> list[tuple[str, str]]:
    """The old and the new code are read apart, since their lines make no sense when mixed."""
    lines = [(kind, line) for kind, text in hunk for line in text.split("\n")[:-1]]
    html = [str(escape(line)) for _, line in lines]
    for signs in ("- ", "+ ") if any(kind == "del" for kind, _ in hunk) else ("+ ",):
        side = {at: line for at, (_, line) in enumerate(lines) if line and line[0] in signs}
        code = "".join(f"{line[1:]}\n" for line in side.values())
        opening = "" if is_at_top else _left_open(code)
        for (at, line), painted in zip(side.items(), _lines(f"{opening}\n{code}", lexer)[1:], strict=False):
            html[at] = line[0] + painted
    stretches = groupby(zip(lines, html, strict=True), lambda it: it[0][0])
    return [(kind, "".join(f"{painted}\n" for _, painted in group)) for kind, group in stretches]


def _left_open(code: str) -> str:
    """The mark that opened the docstring or comment in which a hunk begins, going by the first mark in the hunk."""
    mark = _FIRST_MARK.search(code)
    if not mark or mark["opens"]:
        return ""
    return "/*" if mark[0].endswith("/") else mark[0]


def _lines(code: str, lexer: Lexer) -> list[str]:
    """None at all if the lexer loses or adds a character, as a few do."""
    tokens = [(_class(kind), text) for _, kind, text in lexer.get_tokens_unprocessed(code)]
    if "".join(text for _, text in tokens) != code:
        return []
    html = []
    for name, group in groupby(tokens, lambda it: it[0]):
        pieces = str(escape("".join(text for _, text in group))).split("\n")
        html.append("\n".join(f'<b class="{name}">{it}</b>' if name and it else it for it in pieces))
    return "".join(html).split("\n")


@cache
def _class(kind: object) -> str:
    return next((name for start, name in _CLASSES.items() if str(kind).startswith(start)), "")
