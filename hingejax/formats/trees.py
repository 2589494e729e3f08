"""Penn bracketed trees, of which only the leaves matter: `(S (NP (PRP It)) (VP (VBZ is)))`."""

import re
from collections.abc import Iterator
from itertools import dropwhile

from hingejax.formats.sentence import Sentence, sentence_from
from hingejax.formats.source import FormatError, Source, quoted

MAX_DEPTH = 10_000
_TRACE = "-NONE-"
# ASCII, because a thin or no-break space inside a word does not end it.
_PIECE = re.compile(
    r"""\( \s*+ (?P<tag>[^\s()]++) \s++ (?P<word>[^\s()]++) \s*+ \)
      | (?P<nothing> \( \s*+ \) )
      | (?P<wordless> \( \s*+ [^\s()]++ \s*+ \) )
      | \( \s*+ (?P<phrase>[^\s()]*+)
      | (?P<close> \) )
      | (?P<header> \*x\* .* )
      | (?P<stray> [^\s()]++ )""",
    re.VERBOSE | re.ASCII,
)


def read(source: Source) -> list[Sentence]:
    """A sentence for each tree, and so an empty one for `(())`, a parser's failure."""
    return [sentence_from(leaves) for leaves in _trees(source)]


def _trees(source: Source) -> Iterator[list[tuple[str, str]]]:
    """The (word, tag) leaves of each tree, without traces."""
    text = _without_header(source)

    def error(offset: int, cause: str) -> FormatError:
        return source.error(text.count("\n", 0, offset) + 1, cause)

    depth, start = 0, 0
    leaves: list[tuple[str, str]] = []
    for piece in _PIECE.finditer(text):
        kind = piece.lastgroup
        if kind == "header" and depth == 0:
            continue  # Joining the Treebank's files leaves their headers between trees.
        if kind == "word":
            if piece["tag"] != _TRACE:
                leaves.append((piece["word"].strip() or piece["word"], piece["tag"]))
        elif kind == "phrase":
            if depth == 0:
                start = piece.start()
            elif not piece["phrase"]:
                break  # Only a tree's outer bracket has no label, so the next tree has begun.
            depth += 1
            if depth > MAX_DEPTH:
                raise error(start, f"this tree is deeper than the limit of {MAX_DEPTH:,} brackets")
        elif kind == "close" and depth > 0:
            depth -= 1
        elif kind == "close":
            raise error(piece.start(), "a closing bracket matches no opening one")
        elif kind != "nothing":
            raise error(piece.start(), f"expected a (TAG word) leaf, found {quoted(piece[0])}")
        if depth == 0:
            yield leaves
            leaves = []
    if depth > 0:
        raise error(start, "the tree that starts here lacks a closing bracket or a label")


def _without_header(source: Source) -> str:
    """The text with blank lines for all before the first line that opens with a bracket."""
    lines = [line for _, line in source.lines()]
    body = list(dropwhile(lambda line: not line.startswith("("), lines))
    header = lines[: len(lines) - len(body)]
    for number, line in enumerate(header, start=1):
        # A header may say "(C) 1995", but must not hide a tree that has lost its start.
        if line.count("(") != line.count(")") or "))" in line:
            raise source.error(number, "expected a tree, which starts its line with a bracket")
    return "\n" * len(header) + "\n".join(body)
