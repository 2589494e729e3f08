"""What every reader shares: a file's text, its numbered lines, and errors that cite them."""

import gzip
import io
import sys
import zlib
from collections.abc import Iterator
from contextlib import nullcontext
from typing import BinaryIO, NamedTuple

MAX_BYTES = 2**31
STANDARD_INPUT = "-"
_GZIP_MAGIC = b"\x1f\x8b"
# Joining files with `cat` leaves byte-order marks at the start of later lines too.
_PADDING = " \t\r\n\ufeff"


class FormatError(ValueError):
    """A file cannot be read. The message gives its name, the line and the cause."""


class Source(NamedTuple):
    """A file's name and its text, exactly as written."""

    name: str
    text: str

    def raw_lines(self) -> list[str]:
        """The lines with their endings. Unlike `splitlines`, this never breaks inside a word."""
        return io.StringIO(self.text, newline="").readlines()

    def lines(self) -> Iterator[tuple[int, str]]:
        """Each line's number, and its text without padding."""
        return enumerate((line.strip(_PADDING) for line in self.raw_lines()), start=1)

    def error(self, line: int, cause: str) -> FormatError:
        return FormatError(f"{self.name}, line {line}: {cause}")


def quoted(text: str) -> str:
    """A piece of a file, made fit for a one-line message."""
    return repr(text if len(text) <= 40 else text[:40] + "...")


def read_source(path: str) -> Source:
    """Reads a UTF-8 file, gzipped or not. The path `-` is standard input."""
    name = "standard input" if path == STANDARD_INPUT else path
    with nullcontext(sys.stdin.buffer) if path == STANDARD_INPUT else open(path, "rb") as file:
        data = _read_within_limit(file, name)
    if data.startswith(_GZIP_MAGIC):
        try:
            data = _read_within_limit(gzip.GzipFile(fileobj=io.BytesIO(data)), name)
        except (gzip.BadGzipFile, EOFError, zlib.error) as error:
            raise FormatError(f"{name}: damaged gzip data ({error})") from None
    try:
        source = Source(name, data.decode("utf-8"))
    except UnicodeDecodeError as error:
        raise _not_utf8(name, data, error.start) from None
    if b"\0" in data:  # UTF-16 without a byte-order mark decodes, but as nonsense.
        raise _not_utf8(name, data, data.index(b"\0"))
    return source


def _read_within_limit(file: BinaryIO | gzip.GzipFile, name: str) -> bytearray:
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
