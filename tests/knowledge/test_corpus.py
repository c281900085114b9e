import gzip

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from grace.core.errors import InputError
from grace.knowledge import corpus
from grace.knowledge.corpus import list_knowledge_files, read_facts, read_items
from grace.knowledge.prose import MAX_ITEM_CHARS, split_long_sentence
from grace.text.sentences import split_sentences


@pytest.fixture
def parse_items(tmp_path):
    def read_content(content, name="facts.txt"):
        data = content if isinstance(content, bytes) else content.encode()
        (tmp_path / name).write_bytes(gzip.compress(data) if name.endswith(".gz") else data)
        return read_items(tmp_path / name)

    return read_content


def test_triples_become_sentences(parse_items):
    rows = [
        "head\trelation\ttail",
        "ladder\tUsedFor\tpaint ceiling",
        "fish\tNotHasA\tleg\t2.0",
        "hat\tAtLocation\ton head",
        "rice\tGrowsIn\tpaddy_field",
        "ladder\tUsedFor\tpaint ceiling",
    ]
    assert parse_items("\n".join(rows), "a.tsv.gz") == [
        "ladder is used for paint ceiling",
        "fish has no leg",
        "hat is found on head",
        "rice grows in paddy field",
    ]


@pytest.mark.parametrize(
    "row", ["cat,IsA,pet", "cat;IsA;pet;;", '"cat","IsA","pet"', " cat \t IsA \t pet \t"]
)
def test_spreadsheet_exports_of_triples(parse_items, row):
    assert parse_items(f"\ufeff{row}\r\n,,\r\n\r\n") == ["cat is pet"]


@pytest.mark.parametrize(
    ("text", "fact"),
    [
        ("id,Object,Predicate,Subject,Source\n7,paddy,grows in,rice,web", "rice grows in paddy"),
        ("UsedFor\tladder\tclimbing\t1", "ladder is used for climbing"),
        ("ladder\tUSED_FOR\tclimbing\tif tall", "ladder is used for climbing, if tall"),
    ],
)
def test_other_layouts_of_triples(parse_items, text, fact):
    assert parse_items(text) == [fact]


def test_prose_with_commas_is_not_a_triple(parse_items):
    assert parse_items("Lemons, limes, oranges") == ["Lemons, limes, oranges"]


def test_the_official_dump_gives_its_english_facts(parse_items):
    edges = [
        ("/r/UsedFor", "/c/en/fire_hydrant/n/wn/artifact", "/c/en/fighting_fires"),
        ("/r/IsA", "/c/fr/chat", "/c/en/cat"),
        ("/r/FormOf", "/c/en/cats", "/c/en/cat"),
        ("/r/ExternalURL", "/c/en/cat", "http://example.org/cat"),
    ]
    rows = [f'/a/[{r}/,{h}/,{t}/]\t{r}\t{h}\t{t}\t{{"weight": 1.0}}' for r, h, t in edges]
    assert parse_items("\n".join(rows), "assertions.csv.gz") == ["fire hydrant is used for fighting fires"]


def test_wikitext_keeps_short_complete_sentences_detokenised(parse_items):
    text = (
        " \n = Kites = \n \n"
        " A box @-@ kite costs $ 1 @,@ 200 ( or 3 @.@ 5 % more ) . The <unk> flies well in wind ."
        ' It was then sold to a museum . Dr. Bell \'s kite was called " Cygnet " , briefly .'
        f" Kites {'rise and ' * 15}fall . \n = = History = = \n"
    )
    assert parse_items(text) == [
        "A box-kite costs $1,200 (or 3.5% more).",
        'Dr. Bell\'s kite was called "Cygnet", briefly.',
    ]


def test_unk_token_alone_does_not_trigger_wikitext_parsing(parse_items):
    assert parse_items("= Notes =\nThe <unk> token is rare.\nIt is short.") == [
        "= Notes =",
        "The <unk> token is rare.",
        "It is short.",
    ]


def test_sentences_split_at_full_stops_only():
    text = 'Dr. Who met J. Smith in the U.S. Army in 1963. It cost 2.5 m. sq. He was 12. "Why?" No one knows'
    assert list(split_sentences(text)) == [
        "Dr. Who met J. Smith in the U.S. Army in 1963.",
        "It cost 2.5 m. sq.",
        "He was 12.",
        '"Why?"',
        "No one knows",
    ]


def test_wrapped_lines_are_joined_and_lists_are_not(parse_items):
    wrapped = "A fire hydrant gives firefighters water from the mains beneath the"
    listed = "a zebra is an african horse with black and white stripes all over"
    text = f"{wrapped}\rstreet. It is red.\r---\r- {listed}\r- owls hunt\rcats purr"
    assert parse_items(text) == [f"{wrapped} street.", "It is red.", listed, "owls hunt", "cats purr"]


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_a_sentence_has_the_line_on_which_it_starts(tmp_path, newline):
    first_line = "A fire hydrant gives firefighters water from the mains beneath the"
    lines = ["Owls hunt.", "", first_line, "street. It is red.", "cat\tIsA\tpet", "Owls hunt."]
    (tmp_path / "a.txt").write_bytes(newline.join(lines).encode())
    assert [fact.line for fact in read_facts(tmp_path / "a.txt")] == [1, 3, 4, 5]


@settings(derandomize=True, max_examples=100, deadline=None)
@given(st.lists(st.text("abC,.;。", min_size=1, max_size=12) | st.just("x" * 400), min_size=1, max_size=120))
def test_splitting_preserves_text_and_bounds_length(words):
    parts = [
        piece for sentence in split_sentences(" ".join(words)) for piece in split_long_sentence(sentence)
    ]
    assert "".join(parts).replace(" ", "") == "".join(words)
    assert all(0 < len(part) <= MAX_ITEM_CHARS for part in parts)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "no usable text"),
        (b"---\n", "no usable text"),
        (b"fine\ncaf\xe9", "row 2.*UTF-8"),
        ("cats purr".encode("utf-16-le"), "row 1.*UTF-8"),
    ],
)
def test_bad_files_name_the_cause(parse_items, content, message):
    with pytest.raises(InputError, match=message):
        parse_items(content)


def test_too_many_items_are_refused(parse_items, monkeypatch):
    monkeypatch.setattr(corpus, "MAX_ITEMS", 2)
    with pytest.raises(InputError, match="more than 2 items"):
        parse_items("One.\nTwo.\nThree.")


def test_directory_expands_to_text_files_and_logs_skipped_ones(tmp_path, caplog):
    for name in ("b.txt", "deep/a.TSV.gz", "photo.jpg", "~$lock.docx", ".git/c.txt"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    assert [file.name for file in list_knowledge_files([tmp_path, tmp_path / "b.txt"])] == [
        "b.txt",
        "a.TSV.gz",
    ]
    assert "Skipped 1 file(s)" in caplog.text and "photo.jpg" in caplog.text
    (tmp_path / "empty").mkdir()
    with pytest.raises(InputError, match="empty holds no"):
        list_knowledge_files([tmp_path / "empty"])
