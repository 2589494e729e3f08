"""What every reader shares: a file's text, its numbered lines, and errors that cite them."""

import bz2
import gzip
import io
import lzma
import re
import sys
import zlib
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from typing import IO, Any, NamedTuple

MAX_BYTES = 2**31
MAX_SENTENCE_CHARACTERS = 2**24
STANDARD_INPUT = "-"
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
    """A file's name and its text, exactly as written."""

    name: str
    text: str

    def raw_lines(self) -> Iterator[str]:
        """The lines with their endings. Unlike `splitlines`, this never breaks inside a word."""
        return (line[0] for line in _LINE.finditer(self.text))

    def lines(self) -> Iterator[tuple[int, str]]:
        """Each line's number, and its text without padding."""
        return enumerate((line.strip(_PADDING) for line in self.raw_lines()), start=1)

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


def read_source(path: str) -> Source:
    """Reads a UTF-8 file, compressed or not. The path `-` is standard input."""
    name = "standard input" if path == STANDARD_INPUT else path
    with nullcontext(sys.stdin.buffer) if path == STANDARD_INPUT else open(path, "rb") as file:
        data = _read_within_limit(file, name)
    if kind := next((kind for kind in COMPRESSIONS if re.match(kind.magic, data)), None):
        try:
            data = _read_within_limit(kind.open(io.BytesIO(data)), name)
        except (OSError, EOFError, zlib.error, lzma.LZMAError) as error:
            raise FormatError(f"{name}: damaged {kind.name} data ({error})") from None
    try:
        source = Source(name, data.decode("utf-8"))
    except UnicodeDecodeError as error:
        raise _not_utf8(name, data, error.start) from None
    if b"\0" in data:  # UTF-16 without a byte-order mark decodes, but as nonsense.
        raise _not_utf8(name, data, data.index(b"\0"))
    return source


def _read_within_limit(file: IO[bytes], name: str) -> bytearray:
    data = bytearray()
    while block := file.read(2**24):
        data += block
        if len(data) > MAX_BYTES:
            raise FormatError(f"{name}: over the limit of {MAX_BYTES:,} bytes a file; split it")
    return data


def _not_utf8(name: str, data: bytearray, offset: int) -> FormatError:
    line = data.count(b"\n", 0, offset) + 1
    return Source(name, "").error(
        line, f"not UTF-8 text (byte {data[offset]:#04x}); save the file as UTF-8"
    )
