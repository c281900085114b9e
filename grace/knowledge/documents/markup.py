"""Reads HTML, and Markdown and DOCX through their conversion to HTML. Nothing linked is opened."""

import gzip
import re
import zipfile
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from grace.core.errors import GraceError, InputError
from grace.core.files import translate_read_errors
from grace.datasets.archives import DecompressionLimit
from grace.knowledge.documents.outline import iter_outline_facts
from grace.knowledge.prose import WRAP_WIDTH
from grace.knowledge.provenance import Fact

MAX_MARKUP_BYTES = 20 * 2**20

_FRONT_MATTER = re.compile(r"\A---\n(?=[\w-]+:).*?\n(?:---|\.\.\.)\n", re.DOTALL)
_UNSPACED_HEADING = re.compile(r"^(#{1,6})(?=[A-Z])", re.MULTILINE)
_TASK_BOX = re.compile(r"\A\[[ xX]\] ")
_DOCX_STYLES = "\n".join(
    ["p[style-name='Title'] => h1.title:fresh", "p[style-name^='toc '] => !", "strike => !"]
    + [
        f"p[style-name='List {kind}{suffix}'] => {'ul > li > ' * depth}ul > li:fresh"
        for kind in ("Bullet", "Number")
        for depth, suffix in enumerate(["", " 2", " 3"])
    ]
)


def read_html(path: Path) -> Iterator[Fact]:
    """Return the facts of an HTML page, in UTF-8 or its declared encoding. Raise `InputError` if invalid."""
    from grace.knowledge.documents.html_blocks import extract_blocks

    data, encoding = _read_bytes(path), None
    with suppress(UnicodeDecodeError):
        data.decode()
        encoding = "utf-8"  # The parser's default for a page that declares none is Latin-1.
    return iter_outline_facts(path, extract_blocks(path, data, encoding, is_source=True))


def read_markdown(path: Path) -> Iterator[Fact]:
    """Return the facts of a CommonMark file with tables. Raise `InputError` if it is not UTF-8."""
    from markdown_it import MarkdownIt

    from grace.knowledge.documents.html_blocks import LINE_ATTRIBUTE, extract_blocks

    try:
        text = re.sub(r"\r\n?", "\n", _read_bytes(path).decode("utf-8-sig"))
    except UnicodeDecodeError as error:
        line_number = error.object.count(b"\n", 0, error.start) + 1
        raise InputError(f"{path}, row {line_number}: this is not UTF-8 text. Save it as UTF-8.") from error
    if "\0" in text:
        raise InputError(f"{path} holds a NUL byte. Save it as plain UTF-8 text.")
    # Pasted no-break spaces, and `##Heading`, would leave a list under the previous heading.
    text = _UNSPACED_HEADING.sub(r"\1 ", text.replace("\u00a0", " "))
    parser = MarkdownIt("commonmark", {"maxNesting": 100}).enable(["table", "strikethrough"])
    tokens = parser.parse(_FRONT_MATTER.sub(lambda match: "\n" * match[0].count("\n"), text))
    for token in tokens:
        if token.map and token.type == "html_block":
            token.content = f'<wbr {LINE_ATTRIBUTE}="{token.map[0] + 1}"/>{token.content}'
        elif token.map:
            token.attrSet(LINE_ATTRIBUTE, token.map[0] + 1 + (token.type == "fence"))
        if token.children:
            token.children[0].content = _TASK_BOX.sub("", token.children[0].content)
            # A short line is a fact of its own, unless the next one continues its sentence.
            lines = token.content.split("\n")
            breaks = (child for child in token.children if child.type in ("softbreak", "hardbreak"))
            for child, line, next_line in zip(breaks, lines, lines[1:], strict=False):
                is_continued = lines[0][:1].isupper() and next_line.lstrip()[:1].islower()
                if len(line) < WRAP_WIDTH and not is_continued:
                    child.type = "hardbreak"
    html = parser.renderer.render(tokens, parser.options, {})
    return iter_outline_facts(path, extract_blocks(path, html.encode(), "utf-8", is_source=False))


def read_docx(path: Path) -> Iterator[Fact]:
    """Read a Word document, with its tracked changes accepted.

    Args:
        path: The `.docx` file.

    Returns:
        Its facts. The format has no lines or pages, so `line` counts non-empty paragraphs and table rows.

    Raises:
        InputError: The file is corrupt, encrypted or too large.
    """
    import mammoth

    from grace.knowledge.documents.html_blocks import extract_blocks

    with translate_read_errors(path):
        file = path.open("rb")
    try:
        with file:
            members = zipfile.ZipFile(file).infolist()
            DecompressionLimit(path).consume_bytes(sum(member.file_size for member in members))
            _check_size(path, sum(member.file_size for member in members if member.filename.endswith(".xml")))
            html = mammoth.convert_to_html(
                file, style_map=_DOCX_STYLES, convert_image=lambda _: [], include_embedded_style_map=False
            ).value
    except GraceError:
        raise
    except Exception as error:  # A damaged document can raise any of the zip and XML parsers' errors.
        raise InputError(
            f"{path} is not a valid .docx document ({error}). Save it again as one, without a password."
        ) from error
    blocks = extract_blocks(path, html.encode(), "utf-8", is_source=False)
    number = 0
    for block in blocks:
        block.lines = [(number + 1, text) for _, text in block.lines]
        block.rows = [(row_number, cells) for row_number, (_, cells) in enumerate(block.rows, number + 1)]
        number += len(block.rows) or 1
    return iter_outline_facts(path, blocks)


def _read_bytes(path: Path) -> bytes:
    opener = gzip.open if path.suffix.lower() == ".gz" else open
    with translate_read_errors(path), opener(path, "rb") as file:
        data = file.read(MAX_MARKUP_BYTES + 1)
    _check_size(path, len(data))
    return data


def _check_size(path: Path, byte_count: int) -> None:
    if byte_count > MAX_MARKUP_BYTES:
        raise InputError(
            f"{path} has more than {MAX_MARKUP_BYTES // 2**20} MB of text and markup. "
            "Split it, or save it as plain text."
        )
