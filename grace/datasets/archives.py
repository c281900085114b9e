"""Streams plain, gzipped and archived files without extraction, so no archive controls a path on disk."""

import gzip
import io
import lzma
import stat
import tarfile
import zipfile
import zlib
from collections.abc import Generator, Iterable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path, PureWindowsPath
from typing import Any

from grace.core.errors import InputError
from grace.core.files import translate_read_errors

try:
    from compression.zstd import ZstdError
except ImportError:  # Before Python 3.14, `zipfile` does not read Zstandard.
    from zlib import error as ZstdError  # type: ignore[assignment]

# The benchmarks' JSON compresses about 20 to 1. A file's limit is the larger of these two.
MAX_EXPANSION = 200
ALWAYS_ALLOWED_BYTES = 64 * 2**20

BLOCK_BYTES = 2**18

Stream = io.BufferedReader

_CORRUPTION_ERRORS = (
    zipfile.BadZipFile,
    tarfile.TarError,
    gzip.BadGzipFile,
    zlib.error,
    lzma.LZMAError,
    ZstdError,
    EOFError,
)


def is_zip(path: Path) -> bool:
    """Return whether `path` has a zip suffix."""
    return path.name.lower().endswith(".zip")


def is_tar(path: Path) -> bool:
    """Return whether `path` has a tar suffix, with or without gzip."""
    return path.name.lower().endswith((".tar", ".tar.gz", ".tgz"))


@dataclass(frozen=True, slots=True)
class Entry:
    """The file `path`, or the file `member` inside the archive `path`."""

    path: Path
    member: str | None = None

    @property
    def stored_name(self) -> str:
        """The file's base name, including any `.gz`."""
        return (self.member or self.path.name).replace("\\", "/").rpartition("/")[2]

    @property
    def name(self) -> str:
        """The file's base name without `.gz`."""
        return self.stored_name.removesuffix(".gz")

    @property
    def is_plain(self) -> bool:
        """Whether the file is neither archived nor compressed."""
        return self.member is None and self.name == self.stored_name

    def __str__(self) -> str:
        return f"{self.member} in {self.path}" if self.member else str(self.path)

    @contextmanager
    def open(self) -> Iterator[Stream]:
        """Yield a stream of the decompressed content; see `open_entries`."""
        with closing(open_entries([self])) as streams:
            yield next(streams)[1]


@contextmanager
def _translate_archive_errors(path: Path) -> Iterator[None]:
    with translate_read_errors(path):
        try:
            yield
        except _CORRUPTION_ERRORS as error:
            raise InputError(
                f"{path} is damaged or truncated ({error}). Delete it and download it again."
            ) from error
        except (RuntimeError, UnicodeError) as error:  # Encrypted, or an unsupported compression method.
            raise InputError(f"Cannot unpack {path} ({error}). Unpack it with another program.") from error


def _make_rejection_error(path: Path, reason: str) -> InputError:
    return InputError(f"{path} is refused: {reason}. Move it away, and use the official file.")


class DecompressionLimit:
    """Guards against decompression bombs by counting the bytes decompressed from `path`."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._remaining_bytes = max(ALWAYS_ALLOWED_BYTES, MAX_EXPANSION * path.stat().st_size)

    def consume_bytes(self, size: int) -> None:
        """Count `size` more bytes. Raise `InputError` once the total exceeds the limit."""
        self._remaining_bytes -= size
        if self._remaining_bytes < 0:
            raise InputError(
                f"{self.path} is refused: it unpacks to more than {MAX_EXPANSION} times its size. "
                "If you trust it, unpack it or save it as a plain file, and give that."
            )


def _check_member(path: Path, name: str, *, is_regular: bool) -> None:
    parsed = PureWindowsPath(name)  # Parses both separators, and drive letters.
    if parsed.anchor or ".." in parsed.parts:
        raise _make_rejection_error(path, f"its entry {name!r} leaves the archive's directory")
    if not is_regular:
        raise _make_rejection_error(path, f"its entry {name!r} is a link or a device")


class _LimitedStream(io.RawIOBase):
    """A stream that enforces a `DecompressionLimit`, and reports corruption as an `InputError`."""

    def __init__(self, source: Any, limit: DecompressionLimit) -> None:
        self._source, self._limit = source, limit

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        with _translate_archive_errors(self._limit.path):
            data = self._source.read(len(buffer))
        self._limit.consume_bytes(len(data))
        buffer[: len(data)] = data
        return len(data)


def _wrap_stream(source: Any, name: str, limit: DecompressionLimit) -> Stream:
    if name.lower().endswith((".gz", ".tgz")):
        source = gzip.GzipFile(fileobj=source)
    return io.BufferedReader(_LimitedStream(source, limit), BLOCK_BYTES)


def drain_stream(stream: Stream) -> None:
    """Read `stream` to its end, where zip and gzip verify their checksums."""
    while stream.read(BLOCK_BYTES):
        pass


def _list_zip_members(path: Path, archive: zipfile.ZipFile) -> list[zipfile.ZipInfo]:
    members = archive.infolist()
    DecompressionLimit(path).consume_bytes(sum(member.file_size for member in members))
    for member in members:
        _check_member(path, member.filename, is_regular=not stat.S_ISLNK(member.external_attr >> 16))
    return [member for member in members if not member.is_dir()]


def _iter_tar_members(path: Path) -> Iterator[tuple[str, Any]]:
    with path.open("rb") as file:
        stream, declared_limit = (
            _wrap_stream(file, path.name, DecompressionLimit(path)),
            DecompressionLimit(path),
        )
        with tarfile.open(fileobj=stream, mode="r|") as archive:
            for member in archive:
                _check_member(path, member.name, is_regular=member.isfile() or member.isdir())
                declared_limit.consume_bytes(member.size)
                if member.isfile():
                    yield member.name, archive.extractfile(member)
        drain_stream(stream)


def list_archive(path: Path) -> list[Entry]:
    """List the files in an archive.

    Args:
        path: A zip or tar file.

    Returns:
        An entry for each regular file.

    Raises:
        InputError: The archive is corrupt, exceeds the decompression limit, or has a link, a device or a path
            outside its root.
    """
    with _translate_archive_errors(path):
        if is_tar(path):
            return [Entry(path, name) for name, _ in _iter_tar_members(path)]
        with zipfile.ZipFile(path) as archive:
            return [Entry(path, member.filename) for member in _list_zip_members(path, archive)]


def _open_members(path: Path, member_names: set[str | None]) -> Iterator[tuple[str | None, Any]]:
    if None in member_names:
        with path.open("rb") as file:
            yield None, file
    elif is_tar(path):
        yield from ((name, file) for name, file in _iter_tar_members(path) if name in member_names)
    else:
        with zipfile.ZipFile(path) as archive:
            for member in _list_zip_members(path, archive):
                if member.filename in member_names:
                    with archive.open(member) as source:
                        yield member.filename, source


def open_entries(entries: Iterable[Entry]) -> Generator[tuple[Entry, Stream], None, None]:
    """Open entries one at a time, with a single pass over each archive.

    Args:
        entries: The files to open.

    Yields:
        Each entry with its decompressed stream, which is valid until the next iteration.

    Raises:
        InputError: A file is unreadable, corrupt or exceeds the decompression limit.
    """
    members_by_path: dict[Path, set[str | None]] = {}
    for entry in entries:
        members_by_path.setdefault(entry.path, set()).add(entry.member)
    for path, member_names in members_by_path.items():
        with _translate_archive_errors(path):
            limit = DecompressionLimit(path)
            for member, source in _open_members(path, member_names):
                entry = Entry(path, member)
                yield entry, _wrap_stream(source, entry.stored_name, limit)
