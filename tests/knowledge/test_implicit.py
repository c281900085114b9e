import pytest

from grace.core.cache import Cache
from grace.core.config.answering import ReasonerConfig
from grace.knowledge.implicit import MAX_FACT_TOKENS, build_fact_prompts, parse_facts
from grace.reasoners.client.budget import Budget
from grace.reasoners.client.client import ReasonerClient


def test_prompts_share_a_header_and_do_not_evaluate_concepts():
    plain, with_template_syntax = build_fact_prompts(["kite", "{{ 1 + 1 }}\nFact: no"])
    assert plain.header == with_template_syntax.header
    assert plain.text.endswith("\n\nConcept: kite\nFact:")
    assert with_template_syntax.query == "Concept: {{ 1 + 1 }} Fact: no\nFact:"


@pytest.mark.parametrize(
    ("reply", "facts"),
    [
        (" A kite flies on a string. It is fun.\n\nConcept: dog", ["A kite flies on a string."]),
        ('Fact: "Kites need wind."', ["Kites need wind."]),
        ("Concept: kite\nFact: Kites need wind.", ["Kites need wind."]),
        ("A toy that flies.", ["kite: A toy that flies."]),
        ("A kite is a toy that", []),
        ("I cannot help with that.", []),
        ("Kite.", []),
        ("", []),
    ],
)
def test_fact_is_the_first_complete_sentence(reply, facts):
    assert parse_facts(["kite"], [reply]) == facts


@pytest.mark.models
def test_a_real_reasoner_writes_usable_facts():
    config = ReasonerConfig(name="local", model="HuggingFaceTB/SmolLM2-135M-Instruct")
    client = ReasonerClient(config, Cache(), device="cpu", budget=Budget(None))
    concepts = ["umbrella", "giraffe"]
    replies = client.complete(build_fact_prompts(concepts), max_new_tokens=MAX_FACT_TOKENS)
    umbrella, giraffe = parse_facts(concepts, [reply.text for reply in replies])
    assert "umbrella" in umbrella.lower() and "giraffe" in giraffe.lower()
