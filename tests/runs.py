"""Small, real run directories, built with the fake encoder."""

import json
from itertools import product

from grace.graphs import featurizer
from grace.pipeline import build
from grace.pipeline.retrieve import retrieve
from grace.reasoners.base import Reasoner, Reply
from tests.fakes import FakeEncoder

# Nothing is fitted out of fold, so the reasoner is called for the test questions alone.
TINY_SETTINGS = {
    "graph": {"dim": 32, "hidden_dim": 8, "latent_dim": 8, "heads": 2, "training": {"max_steps": 4}},
    "retrieval": {
        "shots": 4,
        "grace": {"held_out_rows": 0, "closed_sets": False},
        "network": {"hidden_dim": 16, "training": {"max_steps": 4}},
    },
    "evaluation": {"resamples": 200},
}

OBJECT_USES = {
    "bicycle": "ride",
    "kite": "fly",
    "guitar": "play",
    "pizza": "eat",
    "book": "read",
    "boat": "sail",
}
KNOWLEDGE = "".join(f"{label}\tUsedFor\t{use}\n" for label, use in OBJECT_USES.items())


class EchoReasoner(Reasoner):
    """Repeats the answer of the prompt's best example."""

    name = "echo"
    free = True

    def generate(self, prompts, max_new_tokens):
        return [Reply(self.reply(prompt)) for prompt in prompts]

    def reply(self, prompt):
        return prompt.examples[-1].rpartition("Answer:")[2] if prompt.examples else ""


def create_rows(prefix, colours):
    """Twelve records for each colour, half about a man and half about a woman."""
    return [
        {
            "id": f"{prefix}{i}",
            "image_id": f"{prefix}-image-{i}",
            "question": f"What does the {person} do with the {label}?",
            "caption": f"A {person} with a {colour} {label}.",
            "objects": [person, label, "tree", "bench", "cloud", "fence", "dog", "hat"],
            "answers": [OBJECT_USES[label]],
        }
        for i, (colour, label, person) in enumerate(product(colours, OBJECT_USES, ("man", "woman")))
    ]


def write_rows(path, rows):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(json.dumps(row) + "\n" for row in rows), encoding="utf-8")
    return path


def write_input_files(directory):
    """Writes a pool of 24, a test file of 12 and a knowledge file, and returns their paths."""
    train = write_rows(directory / "train.jsonl", create_rows("p", ["red", "blue"]))
    test = write_rows(directory / "test.jsonl", create_rows("t", ["green"]))
    (directory / "knowledge.tsv").write_text(KNOWLEDGE)
    return train, test, directory / "knowledge.tsv"


def use_fake_encoder(monkeypatch):
    monkeypatch.setattr(featurizer, "TextEncoder", FakeEncoder)


def build_run(tmp_path, monkeypatch, **retrieval):
    """Builds a run directory that is ready for `answer`."""
    use_fake_encoder(monkeypatch)
    run = tmp_path / "run"
    build.build_graphs(*write_input_files(tmp_path / "data"), run=run, settings=TINY_SETTINGS)
    retrieve(run=run, **retrieval)
    return run
