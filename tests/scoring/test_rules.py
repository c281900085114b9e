"""The `rules` scorer: the pool labels the item, and a document decides the answer."""

import pytest

from tests.tasks import (
    PHOTO_QUESTION,
    ConstantReasoner,
    create_model,
    create_photo,
    create_photo_rows,
    use_fakes,  # noqa: F401
)

RULES = "## Blue bin\n\n- {}\n\n## Green bin\n\n- {}\n"
SETTINGS = {"retrieval.grace.held_out_rows": 0, "prompt.template": "vision", "perception.describe": False}
BLUE_BIN = "Can this go in the blue bin?"


@pytest.mark.parametrize("labels", [("Tomatoes", "Peppers"), ("Peppers", "Tomatoes")])
def test_the_document_decides_against_the_reasoner(tmp_path, labels):
    (tmp_path / "rules.md").write_text(RULES.format(*labels))
    model = create_model(SETTINGS, reasoner=ConstantReasoner("yes", 0.7))
    model.fit(create_photo_rows(12), tmp_path / "rules.md")
    for colour, label in (("red", "Tomatoes"), ("lime", "Peppers")):
        photo, is_blue = create_photo(colour, 99), label == labels[0]
        answer = model.ask(photo, BLUE_BIN)
        assert answer.answer == ("yes" if is_blue else "no")
        assert (answer.facts[0].source, answer.facts[0].line) == ("rules.md", 3 if is_blue else 7)
        choices = ["Blue bins", "Green bins"]
        assert (
            model.ask(photo, "Which bin does this go in?", choices=choices).readable == choices[not is_blue]
        )
        assert "rules" not in [opinion.name for opinion in model.ask(photo, PHOTO_QUESTION).scorers]
    assert model.ask(create_photo("red", 99), "Is this ripe?").facts == []
