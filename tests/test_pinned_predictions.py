"""Pins the examples, answers and confidences of a seeded run, so that refactoring cannot change them."""

import json
import math
import random
import zlib
from pathlib import Path

import pytest

import grace
from grace.core.files import read_jsonl
from tests.runs import KNOWLEDGE, OBJECT_USES, TINY_SETTINGS, use_fake_encoder, write_rows

EXPECTED_PATH = Path(__file__).parent / "stored" / "pinned-predictions.json"
COLOURS = ["red", "blue", "green", "black"]
PLACES = ["park", "beach", "street", "kitchen", "harbour", "field", "garden", "station"]
CASES = {
    "grace": {},
    "grace-shifted": {"retrieval.grace.gamma": 1},
    "paper": {"retrieval.retriever": "paper"},
    "pica": {"retrieval.retriever": "pica"},
}


class HashReasoner(grace.Reasoner):
    """Replies with its best example's answer, and derives each probability from a hash of the text."""

    name = "hash"
    scores_candidates = True

    def generate(self, prompts, max_new_tokens):
        return [self.create_reply(prompt) for prompt in prompts]

    def create_reply(self, prompt):
        def get_logprob(answer):
            return math.log(0.01 + zlib.crc32(f"{prompt.query}{answer}".encode()) % 100 / 700)

        text = prompt.examples[-1].rpartition("Answer:")[2].strip()
        return grace.Reply(text, get_logprob(text), likelihoods=tuple(map(get_logprob, prompt.candidates)))


def create_rows(prefix, count):
    generator = random.Random(prefix)
    rows = []
    for index in range(count):
        thing, colour, place = map(generator.choice, (list(OBJECT_USES), COLOURS, PLACES))
        person = generator.choice(["man", "woman", "child"])
        question, answer = generator.choice(
            [
                (f"What does the {person} do with the {thing}?", OBJECT_USES[thing]),
                (f"What colour is the {thing}?", colour),
                (f"Is the {thing} outdoors?", "no" if place == "kitchen" else "yes"),
            ]
        )
        rows.append(
            {
                "id": f"{prefix}{index}",
                "question": question,
                "caption": f"A {person} with a {colour} {thing} in the {place} at gate{prefix}{index}.",
                "objects": [person, thing, place],
                "answers": [answer],
            }
        )
    return rows


def compute_predictions(directory, case):
    (directory / "knowledge.tsv").write_text(KNOWLEDGE)
    train = write_rows(directory / "train.jsonl", create_rows("p", 90))
    test = write_rows(directory / "test.jsonl", create_rows("t", 16))
    run = directory / "run"
    grace.build_graphs(train, test, directory / "knowledge.tsv", run=run, settings=TINY_SETTINGS)
    training = {"retrieval.network.training": {"max_steps": 30, "precision": "float32"}}
    scorers = {"retrieval.scorers": ["network", "neighbours", "classifier", "box-count", "prior"]}
    grace.retrieve(run=run, settings=training | scorers | CASES[case])
    grace.answer(run=run, reasoner=HashReasoner())
    rows = zip(read_jsonl(run / "examples.jsonl"), read_jsonl(run / "answers.jsonl"), strict=True)
    return [[" ".join(found["examples"]), row["answer"], row["confidence"]] for (_, found), (_, row) in rows]


@pytest.mark.parametrize("case", CASES)
def test_predictions_match_the_pinned_values(tmp_path, monkeypatch, case):
    use_fake_encoder(monkeypatch)
    actual, expected = compute_predictions(tmp_path, case), json.loads(EXPECTED_PATH.read_bytes())[case]
    assert [row[:2] for row in actual] == [row[:2] for row in expected]
    assert [row[2] for row in actual] == pytest.approx([row[2] for row in expected], abs=0.005)
