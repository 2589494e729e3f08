"""What every reader shares: a file's text, its numbered lines, and errors that cite them."""

import bz2
import codecs
import gzip
import io
import lzma
import math
import re
import sys
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from typing import IO, Any, NamedTuple

MAX_BYTES = 2**31
MAX_SENTENCE_CHARACTERS = 2**24
STANDARD_INPUT = "-"
_PIECE_BYTES = 2**20
_LINE = re.compile(r"[^\r\n]*+(?:\r\n?|\n)|[^\r\n]+")
# Joining files with `cat` leaves byte-order marks at the start of later lines too.
_PADDING = " \t\r\n\ufeff"


class Compression(NamedTuple):
    name: str
    extension: str
    magic: bytes  # A regular expression for a file's first bytes.
    open: Callable[[IO[bytes]], Any]


COMPRESSIONS = (
    Compression("gzip", ".gz", rb"\x1f\x8b", gzip.open),
    Compression("bzip2", ".bz2", rb"BZh[1-9](1AY&SY|\x17rE8P\x90)", bz2.open),
    Compression("xz", ".xz", rb"\xfd7zXZ\x00", lzma.open),
)


class FormatError(ValueError):
    """A file cannot be read. The message gives its name, the line and the cause."""


class Source(NamedTuple):
    """A file's name and its text, exactly as written; or a piece of it, from `first_line` on."""

    name: str
    text: str
    first_line: int = 1

    def raw_lines(self) -> Iterator[str]:
        """The lines with their endings. Unlike `splitlines`, this never breaks inside a word."""
        return (line[0] for line in _LINE.finditer(self.text))

    def lines(self) -> Iterator[tuple[int, str]]:
        """Each line's number, and its text without padding."""
        return enumerate((line.strip(_PADDING) for line in self.raw_lines()), self.first_line)

    def sentence_lines(self) -> Iterator[tuple[int, str]]:
        """The lines of a format that has a sentence on each, whose words are all held at once."""
        for number, line in self.lines():
            if len(line) > MAX_SENTENCE_CHARACTERS:
                limit = f"the limit of {MAX_SENTENCE_CHARACTERS:,} characters a line"
                raise self.error(number, f"over {limit}; put each sentence on a line of its own")
            yield number, line

    def error(self, line: int, cause: str) -> FormatError:
        return FormatError(f"{self.name}, line {line}: {cause}")


def quoted(text: str) -> str:
    """A piece of a file, made fit for a one-line message."""
    return repr(text if len(text) <= 40 else text[:40] + "...")


def read_source(path: str, encoding: str | None = None) -> Source:
    """Reads a file, compressed or not, and by default as UTF-8. The path `-` is standard input."""
    text = "".join(piece.text for piece in _pieces(path, encoding, MAX_BYTES))
    return Source(_name_of(path), text)


def read_pieces(path: str, encoding: str | None = None) -> Iterator[Source]:
    """A file of any size as runs of whole lines, each as soon as it has arrived."""
    return _pieces(path, encoding, math.inf)


@contextmanager
def opened(path: str) -> Iterator[Any]:
    """A file's bytes, unpacked if they are compressed."""
    file: Any
    with nullcontext(sys.stdin.buffer) if path == STANDARD_INPUT else open(path, "rb") as file:
        file = file if hasattr(file, "peek") else io.BufferedReader(file)
        kind = next((kind for kind in COMPRESSIONS if re.match(kind.magic, file.peek())), None)
        if kind is None:
            yield file
            return
        try:
            yield kind.open(file)
        except (OSError, EOFError, zlib.error, lzma.LZMAError) as error:
            raise FormatError(f"{_name_of(path)}: damaged {kind.name} data ({error})") from None


def _name_of(path: str) -> str:
    return "standard input" if path == STANDARD_INPUT else path


def _pieces(path: str, encoding: str | None, limit: float) -> Iterator[Source]:
    name, line, held = _name_of(path), 1, list[str]()
    try:
        for text in _decoded(path, encoding or "UTF-8", limit):
            # A final CR may be the first half of a CRLF.
            if end := max(text.rfind("\n"), text.rfind("\r", 0, -1)) + 1:
                yield (piece := Source(name, "".join([*held, text[:end]]), line))
                line, held = line + _count_line_ends(piece.text), []
            held.append(text[end:])
            if sum(map(len, held)) > MAX_BYTES:
                raise Source(name, "").error(line, f"over the limit of {MAX_BYTES:,} bytes a line")
    except UnicodeError as error:
        raise Source(name, "").error(
            line,
            f"not {encoding or 'UTF-8'} text ({error}); name its encoding, such as "
            "--encoding=cp1252 or --encoding=utf-16, or save the file as UTF-8",
        ) from None
    if rest := "".join(held):
        yield Source(name, rest, line)


def _decoded(path: str, encoding: str, limit: float) -> Iterator[str]:
    """The text, up to its first fault. That comes after it, so that its line can be counted."""
    try:
        " ".encode(encoding)
    except LookupError:
        raise ValueError(f"unknown encoding {encoding!r}; try utf-8, cp1252 or utf-16") from None
    decoder, size = codecs.getincrementaldecoder(encoding)(), 0
    with opened(path) as file:
        while True:
            block = file.read1(_PIECE_BYTES)
            if (size := size + len(block)) > limit:
                cause = f"over the limit of {limit:,} bytes a file; split it"
                raise FormatError(f"{_name_of(path)}: {cause}")
            try:
                text = decoder.decode(block, final=not block)
            except UnicodeDecodeError as error:
                yield error.object[: error.start].decode(encoding, "replace").partition("\0")[0]
                raise UnicodeError(f"byte {error.object[error.start]:#04x}") from None
            # UTF-16 without a byte-order mark decodes as UTF-8, but as nonsense.
            text, null, _ = text.partition("\0")
            yield text
            if null:
                raise UnicodeError("byte 0x00")
            if not block:
                return


def _count_line_ends(text: str) -> int:
    return text.count("\n") + text.count("\r") - text.count("\r\n")
