"""A run's copies of the user's own files, which it uses when the originals have changed or been deleted."""

from pathlib import Path

from grace.core.config import Config, load_config
from grace.core.config.answering import AUTO
from grace.core.shipped import find_file
from grace.runs.directory import RunDirectory
from grace.text.templates import Template

TEMPLATE = "prompt.jinja"  # The template that the run was answered with.
_COPIES = {"perception.caption_template": "caption.jinja", "knowledge.filter_words": "filter-words.yaml"}


def find_filter_words(config: Config) -> Path:
    """Returns the file that `knowledge.filter_words` names."""
    return find_file(config.knowledge.filter_words, "configs/filters", ".yaml")


def list_user_files(config: Config) -> dict[str, Path]:
    """Returns the files to copy, by the name of their copy. Shipped files are not copied."""
    settings = (config.perception.caption_template, config.knowledge.filter_words)
    paths = (Template(settings[0]).path, find_filter_words(config))
    return {
        name: path
        for name, value, path in zip(_COPIES.values(), settings, paths, strict=True)
        if Path(value) == path
    }


def use_copied_files(run: RunDirectory, config: Config, *, template: bool = False) -> Config:
    """Returns `config` with the paths of the copies. It is not for `run.json`: the run may move."""
    files = run.read_manifest().stages["build-graphs"].files
    copies = {key: run / name for key, name in _COPIES.items() if name in files}
    if template and config.prompt.template != AUTO:
        copies["prompt.template"] = run / TEMPLATE
    return load_config(None, copies, base=config)
