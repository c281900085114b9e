"""The base class and field types of config sections."""

import os
import re
from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict

# Later stages of a run may have another working directory, so a name that is a path is made absolute.
# The names of shipped files have no suffix.
NameOrFile = Annotated[str, AfterValidator(lambda n: str(Path(n).absolute()) if Path(n).suffix else n)]
NameOrDirectory = Annotated[str, AfterValidator(lambda n: str(Path(n).absolute()) if os.path.isdir(n) else n)]  # noqa: PTH112

# `--set` gives a list as `a,b`, and an empty one as nothing.
split_names = BeforeValidator(
    lambda value: re.findall(r"[^,\[\]\s][^,\]]*", value) if isinstance(value, str) else value
)
Names = Annotated[tuple[str, ...], split_names]


class Section(BaseModel):
    """A frozen section that rejects unknown keys. A field's docstring is its entry in `docs/config.md`."""

    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        hide_input_in_errors=True,
        allow_inf_nan=False,
        use_attribute_docstrings=True,
    )
