"""Implicit knowledge: a fact about each concept, written by the reasoner."""

import re
from collections.abc import Sequence

from grace.core.prompt import Prompt
from grace.knowledge.prose import MAX_ITEM_CHARS
from grace.text.sentences import split_sentences
from grace.text.templates import Template, collapse_whitespace

MAX_FACT_TOKENS = 32

_REPLY_PREFIX = re.compile(r"^(?:[-*\s\"“]|Concept:.*\n|Fact:)+")
_REFUSAL = re.compile(r"(?:I|Sorry|Sure|Unfortunately|As an AI|Concept)\b")


def build_fact_prompts(concepts: Sequence[str]) -> list[Prompt]:
    """Return one prompt per concept. All share a header, which a local reasoner prefills once."""
    template = Template("implicit-knowledge")
    header = template.render_block("header")
    return [Prompt(template.render_block("query", concept=concept), header) for concept in concepts]


def parse_facts(concepts: Sequence[str], reply_texts: Sequence[str]) -> list[str]:
    """Extract a fact from the first sentence of each reply.

    Args:
        concepts: The concepts that were asked about.
        reply_texts: The reply for each concept.

    Returns:
        The facts. Blank, truncated and overlong replies and refusals are dropped.
    """
    facts = []
    for concept, reply in zip(concepts, reply_texts, strict=True):
        line = collapse_whitespace(_REPLY_PREFIX.sub("", reply).partition("\n")[0])
        fact = next(split_sentences(line)).rstrip('"”*')
        if not fact.endswith((".", "!")) or _REFUSAL.match(fact) or len(fact.split()) < 3:
            continue
        if concept.lower() not in fact.lower():  # Otherwise a search for the concept would miss it.
            fact = f"{collapse_whitespace(concept)}: {fact}"
        if len(fact) <= MAX_ITEM_CHARS:
            facts.append(fact)
    return facts
