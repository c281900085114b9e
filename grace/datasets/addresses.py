"""Download URLs: `configs/data/addresses.yaml`, a user's overrides, or a mirror."""

import re
from pathlib import Path
from typing import Annotated
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field, ValidationError

from grace.core.config.base import Section
from grace.core.config.load import read_yaml
from grace.core.errors import ConfigError, format_validation_error
from grace.core.files import PathLike
from grace.core.shipped import SHIPPED

_HUB = "{hub}"


def _validate_url(url: str) -> str:
    if url.startswith(_HUB):
        from huggingface_hub.constants import ENDPOINT

        url = ENDPOINT + url.removeprefix(_HUB)
    parts = urlsplit(url)
    if "@" in parts.netloc:
        raise ValueError("an address must hold no user name or password, as it is shown in messages")
    if parts.scheme not in ("http", "https") or not parts.hostname:
        raise ValueError(f"{url!r} is not an http:// or https:// address")
    return url.rstrip("/")


def _validate_file_url(url: str) -> str:
    if not re.fullmatch(r"\w[\w.-]*", _get_file_name(url)):
        raise ValueError(f"{url!r} does not end in a file name")
    return url


def _get_file_name(url: str) -> str:
    return urlsplit(url).path.rpartition("/")[2]


_Url = Annotated[str, AfterValidator(_validate_url)]


class Address(Section):
    """One downloadable file."""

    url: Annotated[_Url, AfterValidator(_validate_file_url)]
    """Where the file is. Its last part is the file's name on disk."""
    holds: tuple[str, ...] = ()
    """The official files in it. By default, its own name without `.zip` or `.gz`."""
    sha256: Annotated[str, Field(pattern="^[0-9a-f]{64}$")] | None = None
    """The checksum that the file must have."""

    @property
    def name(self) -> str:
        """The file's name on disk."""
        return _get_file_name(self.url)

    @property
    def contents(self) -> tuple[str, ...]:
        """The names of the official files that it provides."""
        return self.holds or (self.name.removesuffix(".zip").removesuffix(".gz"),)


class Addresses(Section):
    """The URLs of all benchmark files and photos."""

    files: dict[str, Annotated[tuple[Address, ...], Field(min_length=1)]]
    """What to download for each benchmark or corpus."""
    photo_archives: dict[str, Address]
    """The archive of each COCO directory, and of GQA's photos under `gqa`."""
    coco_photos: _Url
    """What COCO's directories, such as val2014/, are under."""


def _apply_mirror(addresses: Addresses, mirror: str) -> Addresses:
    def redirect_address(address: Address) -> Address:
        return address.model_copy(update={"url": f"{mirror}/{address.name}"})

    return Addresses(
        files={
            name: tuple(map(redirect_address, file_addresses))
            for name, file_addresses in addresses.files.items()
        },
        photo_archives={
            name: redirect_address(address) for name, address in addresses.photo_archives.items()
        },
        coco_photos=mirror,
    )


def load_addresses(file: PathLike | None = None, mirror: str | None = None) -> Addresses:
    """Load the shipped URLs and apply overrides.

    Args:
        file: A YAML file whose entries replace the shipped ones.
        mirror: A base URL that serves every file under its own name.

    Returns:
        The URLs.

    Raises:
        ConfigError: `file` or `mirror` is invalid.
    """
    values = read_yaml(SHIPPED / "configs" / "data" / "addresses.yaml")
    for key, value in (read_yaml(Path(file)) if file is not None else {}).items():
        default = values.get(key)
        if isinstance(default, dict) and isinstance(value, dict):
            if unknown_keys := [name for name in value if name not in default]:
                raise ConfigError(
                    f"{file}: unknown key {key}.{unknown_keys[0]}. Use one of: {', '.join(default)}."
                )
            value = default | value
        values[key] = value
    try:
        addresses = Addresses.model_validate(values)
    except ValidationError as error:
        raise ConfigError(
            f"{file}: {format_validation_error(error)}. docs/benchmarks.md shows the format."
        ) from error
    try:
        return addresses if mirror is None else _apply_mirror(addresses, _validate_url(mirror))
    except ValueError as error:
        raise ConfigError(f"--mirror: {error}. Give one such as https://example.org/vqa.") from error
