"""Writing a file so that it appears whole or not at all, by way of a draft beside it."""

import errno
import os
import stat
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

FilePath = str | os.PathLike[str]


@contextmanager
def replacing(path: FilePath) -> Iterator[IO[bytes]]:
    """A file to write, which takes the place of `path` only once all of it is on disk.

    It keeps the permissions of the file that it replaces. Once in place it removes every other
    draft of that file, which is how a killed save's goes away.
    """
    target = Path(os.path.realpath(path))
    with _draft_for(path) as draft:
        before = _status(target)
        # Private from the first: whoever opens it before the chmod could go on reading.
        mode = 0o600 if before else 0o666
        with open(draft, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
            if before:
                _copy_permissions(before, draft)
            yield file
            file.flush()
            os.fsync(file.fileno())
        drafts = list(target.parent.glob(_draft_name(target, "*")))
        try:
            os.replace(draft, target)
        except FileNotFoundError:
            # Unless a save that overlapped this one took the draft, and so counts as the later.
            if _identity(_status(target)) in (None, _identity(before)):
                raise
            return
        for other in drafts:
            with suppress(OSError):
                other.unlink()


def check_writable(path: FilePath) -> None:
    """Raises now the OSError that saving to `path` would raise after hours of training."""
    with _draft_for(path) as draft:
        draft.touch()


@contextmanager
def _draft_for(path: FilePath) -> Iterator[Path]:
    target = Path(os.path.realpath(path))
    draft = target.parent / _draft_name(target, os.urandom(16).hex())
    try:
        # A rename would replace a device or a read-only file without complaint.
        if os.fspath(path).endswith(os.sep) or (target.exists() and not target.is_file()):
            raise OSError(errno.EINVAL, "Not a regular file")
        if target.exists() and not os.access(target, os.W_OK):
            raise OSError(errno.EACCES, "Permission denied")
        try:
            yield draft
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise OSError(error.errno, f"cannot write it ({error.strerror})", os.fspath(path)) from None


def _draft_name(target: Path, suffix: str) -> str:
    """A checksum stands for the target's name, which may be as long as a name can be."""
    return f".{zlib.crc32(os.fsencode(target.name)):08x}.{suffix}.partial"


def _copy_permissions(original: os.stat_result, draft: Path) -> None:
    mode = stat.S_IMODE(original.st_mode)
    if hasattr(os, "chown"):
        with suppress(OSError):  # Only root may give a file away.
            os.chown(draft, original.st_uid, -1)
        try:
            os.chown(draft, -1, original.st_gid)
        except OSError:
            mode &= ~stat.S_IRWXG  # They were meant for another group.
    with suppress(OSError):  # Some file systems have no modes.
        os.chmod(draft, mode)


def _status(path: Path) -> os.stat_result | None:
    return path.stat() if path.exists() else None


def _identity(status: os.stat_result | None) -> tuple[int, int] | None:
    return (status.st_ino, status.st_mtime_ns) if status else None
