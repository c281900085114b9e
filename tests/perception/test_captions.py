import pytest

from grace.perception.captions import has_sentence, read_caption


@pytest.mark.parametrize(
    ("reply", "finished", "caption"),
    [
        (" a red bus. It is", False, "A red bus."),
        (" a red bus.", False, "A red bus."),
        (" a red bus", True, "A red bus"),
        (" a red bus\nThe", False, "A red bus"),
        (" a U.S. flag on St. Paul's, 2.5 m wide. The", False, "A U.S. flag on St. Paul's, 2.5 m wide."),
        (' a sign that says "STOP". It', False, 'A sign that says "STOP".'),
        (' a sign that says "go home." It', False, 'A sign that says "go home."'),
        (" a man on a bench, next to a skatebo", False, "A man on a bench"),
        (' a sign that says "Buena Vista Di', False, 'A sign that says "Buena Vista"'),
        ("", True, ""),
    ],
)
def test_a_caption_is_one_sentence_of_whole_words(reply, finished, caption):
    assert read_caption(reply, finished=finished) == caption


def test_decoding_continues_until_the_sentence_end_is_unambiguous():
    assert [has_sentence(text) for text in (" a 2.", " a Mr. T", " a bus. The")] == [False, False, True]
