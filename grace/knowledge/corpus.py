"""Knowledge files as lists of short items."""

import logging
import os
from collections.abc import Callable, Iterable, Mapping
from itertools import chain, count
from pathlib import Path

from grace.core.errors import InputError
from grace.core.files import PathLike
from grace.knowledge.documents.markup import read_docx, read_html, read_markdown
from grace.knowledge.documents.pdf import read_pdf
from grace.knowledge.documents.tables import read_delimited, read_json_lines, read_workbook
from grace.knowledge.plain import read_plain_text
from grace.knowledge.provenance import Fact

log = logging.getLogger(__name__)

MAX_ITEMS = 2_000_000
_READERS: dict[str, Callable[[Path], Iterable[Fact]]] = {
    **dict.fromkeys([".txt", ".tokens", ".raw"], read_plain_text),
    **dict.fromkeys([".md", ".markdown"], read_markdown),
    **dict.fromkeys([".html", ".htm"], read_html),
    ".pdf": read_pdf,
    ".docx": read_docx,
    **dict.fromkeys([".csv", ".tsv"], read_delimited),
    ".xlsx": read_workbook,
    **dict.fromkeys([".jsonl", ".ndjson"], read_json_lines),
}
# Formats that would be misread as text, and what to save each as.
_CONVERSIONS = {
    **dict.fromkeys([".doc", ".odt", ".rtf", ".pages"], ".docx"),
    **dict.fromkeys([".xls", ".ods", ".numbers"], ".xlsx"),
    **dict.fromkeys([".ppt", ".pptx"], ".pdf"),
    **dict.fromkeys([".json", ".parquet"], ".jsonl, with one object on each line"),
}


def list_knowledge_files(paths: PathLike | Iterable[PathLike]) -> dict[Path, str]:
    """Expand the paths given as `--knowledge`.

    Args:
        paths: Files, and directories to search recursively. An earlier result is returned unchanged.

    Returns:
        The distinct files in the order given, each with the unique source name that citations show: its name,
        or its path relative to the given directory. A name that is taken gets its parent directory's name.

    Raises:
        InputError: A directory has no supported file.
    """
    if isinstance(paths, Mapping):
        return dict(paths)
    files: dict[str, Path] = {}
    resolved_files: set[Path] = set()
    for path in map(Path, [paths] if isinstance(paths, str | os.PathLike) else paths):
        root, members = (path, _list_supported_files(path)) if path.is_dir() else (path.parent, [path])
        for file in members:
            if file.resolve() not in resolved_files:
                resolved_files.add(file.resolve())
                name = file.relative_to(root).as_posix()
                names = chain(
                    [name, f"{root.resolve().name}/{name}".lstrip("/")],
                    (f"{name} ({number})" for number in count(2)),
                )
                files[next(name for name in names if name not in files)] = file
    return {file: name for name, file in files.items()}


def _get_suffix(path: Path) -> str:
    return Path(path.name.lower().removesuffix(".gz")).suffix


def _list_supported_files(directory: Path) -> list[Path]:
    files: list[Path] = []
    skipped_files: list[Path] = []
    for file in sorted(directory.rglob("*")):
        # Word and Excel keep a lock file named `~$...` beside an open document.
        is_hidden = any(part.startswith((".", "~$")) for part in file.relative_to(directory).parts)
        if file.is_file() and not is_hidden:
            (files if _get_suffix(file) in _READERS else skipped_files).append(file)
    if not files:
        raise InputError(f"{directory} holds no {', '.join(_READERS)} file. Add one, or name a file itself.")
    if skipped_files:
        log.warning(
            "Skipped %d file(s) in %s, such as %s. To read one as text, name it with --knowledge.",
            len(skipped_files),
            directory,
            skipped_files[0].name,
        )
    return files


def read_items(path: Path) -> list[str]:
    """Return the texts of `read_facts(path)`."""
    return [fact.text for fact in read_facts(path)]


def read_facts(path: Path, source: str | None = None) -> list[Fact]:
    """Split a knowledge file into short items.

    Args:
        path: A document or table, by its suffix. A file with any other suffix is read as plain text.
        source: The name that citations show. It defaults to the file's name.

    Returns:
        The items with distinct texts, in order. A repeated item has the location of its first occurrence.

    Raises:
        InputError: The file is unreadable, has no usable text, or has more than `MAX_ITEMS` items.
    """
    facts: dict[str, Fact] = {}
    source, suffix = source or path.name, _get_suffix(path)
    if suffix in _CONVERSIONS:
        raise InputError(f"{path}: {suffix} files are not supported. Save it as {_CONVERSIONS[suffix]}.")
    for item_count, fact in enumerate(_READERS.get(suffix, read_plain_text)(path), 1):
        if item_count > MAX_ITEMS:
            raise InputError(f"{path} holds more than {MAX_ITEMS:,} items. Keep the part that you need.")
        if any(map(str.isalnum, fact.body)):
            fact.source = source
            facts.setdefault(fact.text, fact)
    if not facts:
        raise InputError(f"{path} holds no usable text. Write a fact or a triple on each line.")
    return list(facts.values())
