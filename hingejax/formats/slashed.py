"""`word/TAG` or `word_TAG` text, with one sentence a line or laid out as in the Penn Treebank.

The Treebank's `.pos` files put each `[ chunk ]` on its own line and draw `=====` between
passages. Nothing there marks a sentence reliably: blank lines also fall inside them. So in a
file of that layout a sentence ends at a separator, or after its final punctuation.
"""

import re
from collections.abc import Iterator
from functools import lru_cache
from itertools import groupby

from hingejax.formats.sentence import UNLABELLED, Sentence, sentence_from
from hingejax.formats.source import Source, quoted

_SEPARATOR = re.compile(r"={3,}|-{3,}|\*x\*.*")
_CHUNK_BRACKETS = ("[", "]")
_PIECE = re.compile(r"\S+", re.ASCII)
_TOKENS = {"/": re.compile(r"(.+)(?<!\\)/(.+)"), "_": re.compile(r"(.+)_(.+)")}
_FULL_STOP = "."
_CLOSERS = ("''", ")", "-RRB-", _FULL_STOP)

# Where its annotators could not decide, the Treebank has JJ|NN. In other tag sets a bar joins
# the parts of one tag, as in NN|UTR|SIN.
_PENN_TAG = (
    r"(?:CC|CD|DT|EX|FW|IN|JJ[RS]?|LS|MD|NNP?S?|NPS?|PDT|POS|PR?P\$?|RB[RS]?|RP|SYM|TO|UH"
    r"|VB[DGNPZ]?|WDT|WP\$?|WRB)"
)
_ALTERNATIVES = re.compile(rf"{_PENN_TAG}(?:\|{_PENN_TAG})+")

# What would not read back as itself: a space that parts tokens or pads a line, a backslash that
# would escape what follows it, and the start of a separator.
_UNSAFE = re.compile(r"[ \t-\r]|^[\s\ufeff]|[\s\ufeff]\Z|\\(?=u\{|\Z)|^\*(?=x\*)")
_ESCAPE = re.compile(r"\\(?:/|u\{([0-9a-f]{1,4})\})")
_CACHED = 2**16  # Words repeat, and looking one up is faster than escaping it.

_Tokens = list[tuple[str, str]]


def read(source: Source) -> list[Sentence]:
    """The sentences. Where each is a line, a line without words gives an empty one."""
    mark = _mark(source)
    rows: list[_Tokens | None] = []  # None for a separator.
    chunk_fills_line = []
    for number, line in source.sentence_lines():
        if _SEPARATOR.fullmatch(line):
            rows.append(None)
            continue
        pieces = list(_pieces(line, mark))
        tokens = [_token(source, number, p, mark) for p in pieces if p not in _CHUNK_BRACKETS]
        if "[" in pieces:
            chunk_fills_line.append(pieces == ["[", *pieces[1 : len(tokens) + 1], "]"])
        rows.append(tokens)
    if not (chunk_fills_line and all(chunk_fills_line)):
        return [sentence_from(tokens or []) for tokens in rows]
    return [
        sentence_from(sentence)
        for _, passage in groupby(rows, key=lambda tokens: tokens is None)
        for sentence in _split_at_full_stops([t for tokens in passage for t in tokens or []])
    ]


def write(sentence: Sentence) -> str:
    tokens = (f"{_escaped(word)}/{_written_tag(tag)}" for word, tag in zip(*sentence, strict=True))
    return " ".join(tokens) + "\n"


@lru_cache(_CACHED)
def _written_tag(tag: str | None) -> str:
    tag = tag or UNLABELLED
    return tag.replace("|", r"\u{7c}") if _ALTERNATIVES.fullmatch(tag) else _escaped(tag)


@lru_cache(_CACHED)
def _escaped(text: str) -> str:
    return _UNSAFE.sub(lambda unsafe: rf"\u{{{ord(unsafe[0]):x}}}", text).replace("/", r"\/")


def _unescaped(text: str) -> str:
    return _ESCAPE.sub(lambda escape: chr(int(escape[1], 16)) if escape[1] else "/", text)


def _mark(source: Source) -> str:
    """What parts words from tags: the slash, unless more tokens have an underscore."""
    counts = dict.fromkeys(_TOKENS, 0)
    for _, line in source.sentence_lines():
        for piece in _PIECE.findall(line):
            for mark in counts:
                counts[mark] += mark in piece
    return "_" if counts["_"] > counts["/"] else "/"


def _pieces(line: str, mark: str) -> Iterator[str]:
    """A no-break or thin space belongs to a word, unless there are whole tokens on both sides."""
    for piece in _PIECE.findall(line):
        parts = piece.split()
        if parts == [piece] or all(map(_TOKENS[mark].fullmatch, parts)):
            yield from parts
        else:
            yield piece


def _token(source: Source, number: int, piece: str, mark: str) -> tuple[str, str]:
    match = _TOKENS[mark].fullmatch(piece)
    if not match:
        raise source.error(number, f"expected word{mark}TAG, found {quoted(piece)}")
    word, tag = match.groups()
    if _ALTERNATIVES.fullmatch(tag):
        tag = tag.partition("|")[0]
    return (_unescaped(word), _unescaped(tag)) if "\\" in piece else (word, tag)


def _split_at_full_stops(tokens: _Tokens) -> Iterator[_Tokens]:
    sentence: _Tokens = []
    ended = False
    for word, tag in tokens:
        if ended and tag not in _CLOSERS:
            yield sentence
            sentence, ended = [], False
        sentence.append((word, tag))
        ended |= tag == _FULL_STOP
    if sentence:
        yield sentence
