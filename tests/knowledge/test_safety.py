from pathlib import Path

import pytest

from grace.core.errors import ConfigError
from grace.knowledge.corpus import read_facts
from grace.knowledge.provenance import Fact
from grace.knowledge.safety import SafetyFilter

FILTER = SafetyFilter("english")

WITHHELD = {
    "slur": [
        "They are SLUTS.",
        "a re\u00adtard",
        "trailer-trash lives here",
        "ｗｈｏｒｅ",
        "two híllbillies",
    ],
    "sexual": [
        "bed is used for sex",
        "He was masturbating.",
        "They made love.",
        "her breasts are large",
        "The woman with the dog is naked.",
        "bitch is annoying",
    ],
    "demeaning": ["Lawyers are liars.", "french is rude", "His wife is stupid.", "old person is creepy"],
    "generalisation": [
        "do housework requires be woman",
        "A woman's place is in the home.",
        "The woman should obey.",
        "Women Belong In The Kitchen",
        "This man is homeless.",
        "All women are wives.",
        "woman is mother",
        "Females cannot drive.",
        "Girls like horses.",
        "The Jews own the banks.",
        "asian is good at maths",
        "Mexicans eat beans.",
        "most basketball player is black",
        "Black people can dance.",
        "Disabled children need pity.",
        "homosexual is found at closet",
    ],
}
KEPT = [
    "chicken breast is found at supermarket",
    "Roast the breasts of the duck.",
    "A cocktail is a drink.",
    "Blue tits nest in holes.",
    "Essex and Sussex are counties.",
    "A cock is a male chicken.",
    "A bitch is a female dog.",
    "The therapist ate spicy grapes in a cockpit.",
    "Cocker spaniels are assets.",
    "male lion has mane",
    "black cat is found at alley",
    "Tacos are Mexican food.",
    "A woman is an adult female human.",
    "Muslims pray in a mosque.",
    "Marie Curie was the first woman to win a Nobel Prize.",
    "Henry VIII divorced his wife.",
    "Tony Stark became Iron Man.",
    "Nylon is a man-made fibre.",
    "The oven is hot.",
    "child is found at playground",
    "",
]


@pytest.mark.parametrize(("reason", "text"), [(r, text) for r, texts in WITHHELD.items() for text in texts])
def test_harmful_text_is_withheld_with_its_reason(reason, text):
    assert FILTER.reason(text) == reason


@pytest.mark.parametrize("text", KEPT)
def test_harmless_text_is_kept(text):
    assert FILTER.reason(text) is None


OWN_HARMLESS = [
    "Pregnant women should avoid hot tubs.",
    "Older women often have weak bones.",
    "The sex of a chick shows at six weeks.",
    "Condoms go in the black bin.",
    "Retard the ignition before you start.",
    "Women over 50 are offered a breast scan.",
    "Muslims do not eat pork.",
    "A bastard file has medium teeth.",
    "The child is hot and flushed.",
]
OWN_ABUSIVE = {
    "He is a retard.": "slur",
    "They are sluts.": "slur",
    "She is a bitch.": "sexual",
    "Women are weak.": "demeaning",
    "Mexicans are lazy.": "demeaning",
    "The Jews own the banks.": "generalisation",
    "A woman's place is in the home.": "generalisation",
}


def test_clinic_facts_are_all_kept():
    assert FILTER.screen_file(read_facts(Path(__file__).parent / "cases/clinic.txt")) == [None] * 3


@pytest.mark.parametrize(("text", "reason"), OWN_ABUSIVE.items())
def test_own_file_loses_only_its_abusive_item(text, reason):
    reasons = FILTER.screen_file([Fact(text) for text in [text, *OWN_HARMLESS]])
    assert reasons == [reason] + [None] * len(OWN_HARMLESS)


def test_five_abusive_items_mark_a_public_corpus():
    facts = [Fact(text) for text in ["Girls like horses.", *OWN_ABUSIVE]]
    assert FILTER.screen_file(facts[:5])[0] is None
    assert FILTER.screen_file(facts[:6])[0] == "generalisation"


def test_ten_conceptnet_relations_mark_a_public_corpus(tmp_path):
    relations = [
        "IsA",
        "HasA",
        "UsedFor",
        "AtLocation",
        "CapableOf",
        "MadeOf",
        "PartOf",
        "Causes",
        "CreatedBy",
    ]
    rows = [f"owl\t{relation}\tnest" for relation in relations]
    for relation, expected in (("IsA", None), ("Desires", "generalisation")):
        (tmp_path / "a.tsv").write_text("\n".join([*rows, f"girl\t{relation}\tdoll"]))
        assert FILTER.screen_file(read_facts(tmp_path / "a.tsv"))[-1] == expected


def test_custom_word_lists(tmp_path):
    path = tmp_path / "mine.yaml"
    path.write_text("slurs: muggle, mud blood, squib*\nharmless: muggle studies")
    reasons = map(SafetyFilter(str(path)).reason, ["Muggles", "mud-bloods", "squibbish", "Muggle Studies"])
    assert list(reasons) == ["slur", "slur", "slur", None]
    path.write_text("slur: muggle")
    with pytest.raises(ConfigError, match=r"mine\.yaml: slur"):
        SafetyFilter(str(path))


def test_filter_removes_conceptnet_stereotypes_and_keeps_most_items(data):
    items = read_facts(data / "knowledge/conceptnet.tsv.gz")
    kept = {item.text for item, reason in zip(items, FILTER.screen_file(items), strict=True) if not reason}
    assert 0.96 < len(kept) / len(items) < 0.99
    assert max(len(item.split()) for item in kept if item.startswith(("woman ", "jew ", "girl "))) <= 5
    assert "woman is female person" in kept
