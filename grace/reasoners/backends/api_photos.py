"""Builds the content of a chat message that has photos."""

import base64
import io
from itertools import groupby, zip_longest
from pathlib import Path
from typing import Any

from grace.core.errors import InputError
from grace.core.photos import open_photo
from grace.core.prompt import Prompt
from grace.reasoners.control_tokens import COMMON_CONTROL_TOKENS, escape_control_tokens
from grace.reasoners.failures import CallError

_JPEG_QUALITY = 90


def build_content_parts(prompt: Prompt, photo_size: int) -> list[dict[str, Any]]:
    """Interleaves a prompt's text and photos. Each photo precedes the text of its example or question.

    Args:
        prompt: A prompt with only the photos that may be uploaded.
        photo_size: The maximum width and height of a photo, in pixels.

    Returns:
        The chat API's content parts.

    Raises:
        CallError: A photo cannot be read.
    """
    pairs = [*zip_longest(prompt.example_images, prompt.examples), (prompt.image, prompt.query)]
    items = filter(None, [prompt.header, *(item for pair in pairs for item in pair)])
    parts: list[dict[str, Any]] = []
    for is_text, group in groupby(items, key=lambda item: isinstance(item, str)):
        if is_text:
            text = escape_control_tokens("".join(map(str, group)), COMMON_CONTROL_TOKENS)
            parts.append({"type": "text", "text": text})
        else:
            urls = [_encode_photo(Path(path), photo_size) for path in group]
            parts += [{"type": "image_url", "image_url": {"url": url}} for url in urls]
    return parts


def _encode_photo(path: Path, photo_size: int) -> str:
    """Returns a data URL with the upright, downscaled pixels as a new JPEG file."""
    try:
        image = open_photo(path, photo_size)
    except InputError as error:
        raise CallError(str(error)) from error
    image.thumbnail((photo_size, photo_size))
    image.info.clear()  # Pillow would copy metadata such as the comment from here.
    buffer = io.BytesIO()
    image.save(buffer, "JPEG", quality=_JPEG_QUALITY)
    return f"data:image/jpeg;base64,{base64.b64encode(buffer.getvalue()).decode()}"
