"""Synthetic tasks and reasoners for tests of `GraceModel`."""

import math
import random

import numpy as np
import pytest
from PIL import Image, ImageColor

import grace
from tests.runs import TINY_SETTINGS, use_fake_encoder

# Unlike `TINY_SETTINGS`, these fit the weights and infer closed sets, as the defaults do.
FITTED_SETTINGS = TINY_SETTINGS | {"retrieval": TINY_SETTINGS["retrieval"] | {"grace": {}}}
ADJECTIVES = [
    "red",
    "blue",
    "green",
    "old",
    "new",
    "small",
    "large",
    "dusty",
    "shiny",
    "round",
    "wooden",
    "metal",
]
PHOTO_QUESTION, TEXT_QUESTION = "What is this?", "What does it do?"
COLOUR_ANSWERS = {"red": "tomato", "lime": "pepper"}
NOUN_ANSWERS = {"kite": "fly", "boat": "sail", "wheel": "roll"}


@pytest.fixture(autouse=True)
def use_fakes(monkeypatch):
    """A module that imports this fixture gets the fake text encoder."""
    use_fake_encoder(monkeypatch)


class ConstantReasoner(grace.Reasoner):
    """Replies `text`, with `probability` if that is given, and keeps the prompts."""

    def __init__(self, text, probability=None, *, free=True):
        self.name, self.free, self.prompts = f"{text} {probability}", free, []
        self.reply = grace.Reply(text, probability and math.log(probability))

    def generate(self, prompts, max_new_tokens):
        self.prompts += prompts
        return [self.reply] * len(prompts)


def create_photo(colour, seed):
    """Returns `colour` plus smooth noise, so that no two seeds give copies of one photo."""
    noise = np.random.default_rng(seed).normal(0, 30, (4, 4, 3))
    pixels = (0.7 * np.array(ImageColor.getrgb(colour)) + 40 + noise).clip(0, 255).astype(np.uint8)
    return Image.fromarray(pixels).resize((64, 64), Image.Resampling.BILINEAR)


def create_photo_rows(count, first_seed=0, answers=COLOUR_ANSWERS):
    """Returns rows with PIL images, whose colour determines the answer."""
    colours = [list(answers)[index % len(answers)] for index in range(count)]
    return [
        {
            "id": f"r{seed}",
            "image": create_photo(colour, seed),
            "question": PHOTO_QUESTION,
            "answer": answers[colour],
        }
        for seed, colour in enumerate(colours, first_seed)
    ]


def create_text_rows(count, prefix="p", answers=NOUN_ANSWERS):
    """Returns rows without photos, whose caption's noun determines the answer."""
    rng, nouns = random.Random(prefix), [list(answers)[index % len(answers)] for index in range(count)]
    return [
        {
            "id": f"{prefix}{index}",
            "question": TEXT_QUESTION,
            "caption": f"{noun} {noun} {rng.choice(ADJECTIVES)} {prefix}{index}",
            "answer": answers[noun],
        }
        for index, noun in enumerate(nouns)
    ]


def create_noise_rows(count, prefix="p", answers=("bat", "cup", "dot", "fig")):
    """Returns rows whose answer is independent of their text."""
    rng = random.Random(prefix)
    return [row | {"answer": rng.choice(answers)} for row in create_text_rows(count, prefix, {"thing": None})]


def create_model(settings=None, **arguments):
    return grace.GraceModel(**{"reasoner": "none"} | arguments, settings=FITTED_SETTINGS | (settings or {}))


def fit_model(rows, settings=None, **arguments):
    return create_model(settings, **arguments).fit(rows)


def compute_accuracy(model, rows):
    return np.mean([a.answer == row["answer"] for a, row in zip(model.predict(rows), rows, strict=True)])
