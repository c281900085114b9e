"""YAML files besides the config: lexicons, word lists and experiments."""

from typing import ClassVar, Self

from pydantic import BaseModel, ConfigDict, ValidationError

from grace.core.config.load import read_yaml
from grace.core.errors import ConfigError, format_validation_error
from grace.core.files import PathLike
from grace.core.shipped import find_file


class StrictModel(BaseModel):
    """A frozen model that rejects unknown keys."""

    model_config = ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True, allow_inf_nan=False)


class Document(StrictModel):
    """A YAML file type with examples in `shipped_directory` and its format described in `docs_page`."""

    shipped_directory: ClassVar[str]
    docs_page: ClassVar[str]

    @classmethod
    def load(cls, name: PathLike) -> Self:
        """Read and validate a document.

        Args:
            name: The name of a shipped file, or a path.

        Returns:
            The document.

        Raises:
            ConfigError: The file is missing or invalid.
        """
        path = find_file(name, cls.shipped_directory, ".yaml")
        try:
            return cls.model_validate(read_yaml(path))
        except ValidationError as error:
            raise ConfigError(
                f"{path}: {format_validation_error(error)}. {cls.docs_page} shows the format."
            ) from error
