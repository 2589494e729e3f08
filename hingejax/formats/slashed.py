"""`word/TAG` text, with one sentence a line or laid out as in the Penn Treebank.

The Treebank's `.pos` files put each `[ chunk ]` on its own line and draw `=====` between
passages. Nothing there marks a sentence reliably: blank lines also fall inside them. So in a
file of that layout a sentence ends at a separator, or after its final punctuation.
"""

import re
from collections.abc import Iterator

from hingejax.formats.sentence import Sentence, sentence_from
from hingejax.formats.source import Source, quoted

_SEPARATOR = re.compile(r"={3,}|-{3,}|\*x\*.*")
_CHUNK_BRACKETS = ("[", "]")
_TOKEN = re.compile(r"(.+)(?<!\\)/(.+)")
_FULL_STOP = "."
_CLOSERS = ("''", ")", "-RRB-", _FULL_STOP)

_Tokens = list[tuple[str, str]]


def read(source: Source) -> list[Sentence]:
    passages: list[list[_Tokens]] = [[]]
    chunk_fills_line = []
    for number, line in source.lines():
        if _SEPARATOR.fullmatch(line):
            passages.append([])
            continue
        pieces = line.split()
        tokens = [_token(source, number, piece) for piece in pieces if piece not in _CHUNK_BRACKETS]
        if "[" in pieces:
            chunk_fills_line.append(pieces == ["[", *pieces[1 : len(tokens) + 1], "]"])
        if tokens:
            passages[-1].append(tokens)
    treebank_layout = bool(chunk_fills_line) and all(chunk_fills_line)
    return [
        sentence_from(tokens)
        for lines in passages
        for tokens in (_split_at_full_stops(lines) if treebank_layout else lines)
    ]


def write(sentence: Sentence) -> str:
    tokens = (
        "/".join(str(part).replace("/", r"\/") for part in token)
        for token in zip(*sentence, strict=True)
    )
    return " ".join(tokens) + "\n"


def _token(source: Source, number: int, piece: str) -> tuple[str, str]:
    match = _TOKEN.fullmatch(piece)
    if not match:
        raise source.error(number, f"expected word/TAG, found {quoted(piece)}")
    word, tags = (part.replace(r"\/", "/") for part in match.groups())
    return word, tags.split("|")[0] or tags


def _split_at_full_stops(lines: list[_Tokens]) -> Iterator[_Tokens]:
    sentence: _Tokens = []
    ended = False
    for word, tag in (token for line in lines for token in line):
        if ended and tag not in _CLOSERS:
            yield sentence
            sentence, ended = [], False
        sentence.append((word, tag))
        ended |= tag == _FULL_STOP
    if sentence:
        yield sentence
