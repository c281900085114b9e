"""Settings of outside knowledge."""

from pydantic import Field

from grace.core.config.base import Section


class KnowledgeConfig(Section):
    items_per_node: int = Field(default=4, ge=1, le=32)
    """How many knowledge items each node reads."""
    implicit: bool = False
    """Also ask the reasoner to write a fact about each concept."""
    filter: bool = True
    """Withhold abuse, and from public corpora also sexual text and generalisations about groups."""
    filter_words: str = "english"
    """The filter's word lists: a name in `configs/filters/`, or a file."""
