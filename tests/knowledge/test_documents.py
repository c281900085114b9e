import gzip
import zipfile
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from grace.core.errors import InputError
from grace.knowledge.corpus import list_knowledge_files, read_facts, read_items
from grace.knowledge.documents import markup, pdf
from grace.knowledge.provenance import Fact, Triple

CASES = Path(__file__).parent / "cases"
NEVER = "Sorting rules > Never in the blue bin"
EXPECTED = {
    "rules.md": [
        (7, "Sorting rules > Blue bin: Flattened cardboard boxes"),
        (8, "Sorting rules > Blue bin: Rinsed tins and cans"),
        (12, f"{NEVER}: Crisp packets and plastic film"),
        (13, f"{NEVER}: Greasy pizza boxes (why)"),
        (19, "Sorting rules > Other items: Item: Glass jars; Where it goes: Green bin"),
        (20, "Sorting rules > Other items: Item: Batteries; Where it goes: Collection point"),
    ],
    "facts.csv": [(2, "A bus burns diesel."), (3, "A tram, unlike a bus, runs on rails.")],
    "facts.jsonl": [(1, "A bus burns diesel."), (2, "A tram runs on rails.")],
    "page.html": [(1, "Penguin: eats krill")],
    "titled-triples.tsv": [(4, "ladder is used for paint ceiling")],
    # Printed by a browser, with a running header, page numbers, a ruled table and an unruled one.
    "rules.pdf": [
        (1, "Sorting rules > Blue bin: Flattened cardboard boxes"),
        (1, "Sorting rules > Blue bin: Tins"),
        (1, "Sorting rules > Blue bin > Tins: only if rinsed"),
        (1, f"{NEVER}: Crisp packets and plastic film"),
        (1, f"{NEVER}: Greasy pizza boxes, because the oil in them spoils a whole bale of clean paper"),
        (1, f"{NEVER}: The crew leaves a bin that holds any of these."),
        (1, f"{NEVER}: It returns in the following week."),
        (2, "Sorting rules > Other items: Item: Glass jars; Where it goes: Green bin"),
        (2, "Sorting rules > Other items: Item: Bottles; Where it goes: Green bin"),
        (2, "Sorting rules > Other items: Item: Batteries; Where it goes: Collection point"),
        (2, "Sorting rules > Collections: Bin: Blue; Day: Monday"),
        (2, "Sorting rules > Collections: Bin: Green; Day: Friday"),
        (2, "Sorting rules > Collections > Not collected: Paint"),
        (2, "Sorting rules > Collections > Not collected: Tyres"),
    ],
}


def list_located_texts(path):
    return [(fact.line, fact.text) for fact in read_facts(path)]


@pytest.fixture
def write_file(tmp_path):
    def write_content(name, content):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return tmp_path / name

    return write_content


@pytest.mark.parametrize("name", EXPECTED)
def test_sample_documents(name):
    assert list_located_texts(CASES / name) == EXPECTED[name]
    assert {fact.is_page for fact in read_facts(CASES / name)} == {name.endswith(".pdf")}


def test_structure_is_kept_apart_from_the_text():
    fact = read_facts(CASES / "rules.md")[4]
    assert (fact.source, fact.heading) == ("rules.md", ("Sorting rules", "Other items"))
    assert (fact.body, fact.cells) == (
        "Glass jars; Green bin",
        {"Item": "Glass jars", "Where it goes": "Green bin"},
    )


def test_directory_includes_every_format():
    assert set(list_knowledge_files(CASES).values()) == {file.name for file in CASES.iterdir()}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Never recycle:\n\n- foil\n\nOwls hunt.", [(3, "Never recycle: foil"), (5, "Owls hunt.")]),
        ("Never recycle:\nFoil\nFilm", [(2, "Never recycle: Foil"), (3, "Never recycle: Film")]),
        ("**Never recycle**\n\n1. foil", [(3, "Never recycle: foil")]),
        ("Avoid these.\n- foil", [(1, "Avoid these."), (2, "Avoid these.: foil")]),
        ("- Never:\n  - foil\n  - film\n- tins", [(2, "Never: foil"), (3, "Never: film"), (4, "tins")]),
        ("---\ntitle: x\n---\nBins\n====\n- [x] ~~foil~~ tins &amp; `cans`", [(6, "Bins: tins & cans")]),
        ("# Blue\n- tins\n#Never\n-\u00a0foil", [(2, "Blue: tins"), (4, "Never: foil")]),
        ("owls hunt\r\ncats purr", [(1, "owls hunt"), (2, "cats purr")]),
        ("Owls hunt\nat night. Cats\npurr.", [(1, "Owls hunt at night."), (2, "Cats purr.")]),
        ("# A\n## B\nx\n# C\ny\n# Cats purr", [(3, "A > B: x"), (5, "C: y"), (6, "Cats purr")]),
        (
            "<!-- a\nb -->\n\n<p>Owls\nhunt.</p>\n\n```\na < b\nc\n```",
            [(4, "Owls hunt."), (8, "a < b"), (9, "c")],
        ),
        ("| Nutrient | Source |\n|-|-|\n| Iron | Kale |", [(3, "Nutrient: Iron; Source: Kale")]),
    ],
)
def test_markdown(write_file, text, expected):
    assert list_located_texts(write_file("a.md", text)) == expected


@pytest.mark.parametrize(
    ("html", "expected"),
    [
        (
            "<nav>Home</nav><script>x</script><p hidden>y<p>Caf<i>é</i>s.<a href=#1>[1]</a>",
            ["Cafés."],
        ),
        ('<meta charset="windows-1252"><p>Café'.encode("cp1252"), ["Café"]),
        ("<p>Café".encode("utf-16"), ["Café"]),
        (
            "<h1>Bins</h1><dl><dt>Blue<dd>paper<dt>Red<dd>tins</dl>",
            ["Bins: Blue", "Bins > Blue: paper", "Bins: Red", "Bins > Red: tins"],
        ),
        (
            "<h1>Owl</h1><table><tr><th>Diet<td>mice<tr><th>Wings<td>2</table>",
            ["Owl: Diet: mice", "Owl: Wings: 2"],
        ),
        (
            "<table><caption>Bins</caption>"
            "<tr><th>Bin<th>Takes<tr><td rowspan=2>Blue<td>paper<tr><td>tins</table>",
            ["Bins", "Bins: Bin: Blue; Takes: paper", "Bins: Bin: Blue; Takes: tins"],
        ),
        ("<table><tr><td><h2>Owl</h2><p>hunts<td>mice</table>", ["Owl: hunts", "Owl: mice"]),
    ],
)
def test_html(write_file, html, expected):
    assert read_items(write_file("a.html", html)) == expected


def test_gzipped_markdown(write_file):
    path = write_file("a.MD.gz", gzip.compress((CASES / "rules.md").read_bytes()))
    assert list_located_texts(path) == EXPECTED["rules.md"]


@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        ("a.csv", "animal;food\npenguin;krill, fish", ["animal: penguin; food: krill, fish"]),
        ("a.csv", "Never,\n\nItem,Why\nFoil,Metal\n,\nItem,Why", ["Never: Item: Foil; Why: Metal"]),
        ("a.csv", "sep=;\nanimal;food\nowl;mice", ["animal: owl; food: mice"]),
        ("a.csv", 'Export\nhead,relation,tail\nowl,Desires,"field\nmice"', ["owl wants field mice"]),
        ("a.csv", ",Country,2024\n0,Peru,34", ["Country: Peru; 2024: 34"]),
        (
            "a.csv",
            "fact\nA tram, unlike a bus, is quiet.\nOwls hunt.",
            ["A tram, unlike a bus, is quiet.", "Owls hunt."],
        ),
        (
            "a.csv",
            "Owls hunt, and cats purr.\nDogs bark, too.",
            ["Owls hunt, and cats purr.", "Dogs bark, too."],
        ),
        ("a.csv", "id,name,fact\n1,Penguin,eats krill\n2,Owl,", ["Penguin: eats krill"]),
        ("a.csv", "Sign,Text,Meaning\nR1,STOP,halt", ["Sign: R1; Text: STOP; Meaning: halt"]),
        ("a.csv", "cat,IsA,pet\ndog,IsA,pet", ["cat is pet", "dog is pet"]),
        ("a.tsv", "Animal\tFood\tHome\nOwl\tmice\tbarn", ["Animal: Owl; Food: mice; Home: barn"]),
        ("a.tsv", "rice\tgrows in\tpaddy\nowl\teats\tmice", ["rice grows in paddy", "owl eats mice"]),
        (
            "a.jsonl",
            '{"name": "Owl", "eats": ["mice", "voles"], "flies": true, "x": null}',
            ["name: Owl; eats: mice, voles; flies: yes"],
        ),
        (
            "a.jsonl",
            '{"title": "Owl", "text": "It hunts. It hoots.", "meta": {"a": 1}}',
            ["Owl: It hunts.", "Owl: It hoots."],
        ),
    ],
)
def test_tables(write_file, name, text, expected):
    assert read_items(write_file(name, text)) == expected


def test_triple_columns_give_a_triple(write_file):
    path = write_file("a.jsonl", '{"tail": "mice", "head": "barn_owl", "relation": "Desires"}')
    assert read_facts(path) == [
        Fact("barn owl wants mice", "a.jsonl", 1, triple=Triple("barn owl", "wants", "mice"))
    ]


def test_each_part_of_a_long_row_repeats_its_subject(write_file):
    sentences = [f"Sentence {number} is {'very ' * 15}long." for number in range(3)]
    facts = read_facts(write_file("a.csv", f"Bin,Item,Advice\nBlue,Foil,{' '.join(sentences)}"))
    assert [(fact.cells["Item"], fact.cells["Advice"]) for fact in facts] == [
        ("Foil", text) for text in sentences
    ]


def test_workbook(tmp_path):
    import openpyxl

    workbook = openpyxl.Workbook()
    for title, rows in {
        "Blue bin": [["Item", "Limit"], [], ["Tins", 0.5]],
        "Old": [["Hidden"]],
        "Sheet3": [["fact"], ["Owls hunt."]],
    }.items():
        sheet = workbook.create_sheet(title)
        for row in rows:
            sheet.append(row)
    workbook["Old"].sheet_state = "hidden"
    workbook["Blue bin"]["B3"].number_format = "0%"
    workbook.save(tmp_path / "a.xlsx")
    assert list_located_texts(tmp_path / "a.xlsx") == [
        (3, "Blue bin: Item: Tins; Limit: 50%"),
        (2, "Owls hunt."),
    ]
    workbook["Blue bin"]["B3"] = "=1/2"
    workbook.save(tmp_path / "a.xlsx")
    with pytest.raises(InputError, match=r"a\.xlsx, row 3: Limit is a formula"):
        read_items(tmp_path / "a.xlsx")


def test_word_document(tmp_path):
    import docx

    document = docx.Document()
    document.add_heading("Rules", 0)
    document.add_heading("Never in the blue bin", 1)
    document.add_paragraph("Boxes", "List Bullet")
    document.add_paragraph("if greasy", "List Bullet 2")
    document.add_paragraph().add_run("Withdrawn rule").font.strike = True
    document.add_heading("Other items", 1)
    table = document.add_table(2, 2)
    for index, text in enumerate(["Thing", "Goes to", "Jars", "Green bin"]):
        table.cell(*divmod(index, 2)).text = text
    document.save(tmp_path / "a.docx")
    assert list_located_texts(tmp_path / "a.docx") == [
        (3, "Rules > Never in the blue bin: Boxes"),
        (4, "Rules > Never in the blue bin > Boxes: if greasy"),
        (7, "Rules > Other items: Thing: Jars; Goes to: Green bin"),
    ]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.pdf", b"<html>Sign in</html>", "not a valid PDF"),
        ("a.pdf", (CASES / "rules.pdf").read_bytes()[:9000], "not a valid PDF"),
        ("a.docx", b"\xd0\xcf\x11\xe0", "not a valid .docx.*password"),
        ("a.xlsx", b"PK", "not a valid .xlsx"),
        ("a.doc", b"\xd0\xcf", "Save it as .docx"),
        ("a.md", b"fine\ncaf\xe9", "row 2.*UTF-8"),
        ("a.md", "cats purr".encode("utf-16-le"), "UTF-8"),
        ("a.html", b"", "no usable text"),
        ("a.html", b"<div>" * 5000 + b"Owls hunt.", "cannot be parsed"),
        ("a.csv", b"id,fact\n1,Owls, unlike cats, fly.", "row 2: has 4 cells.*quotes"),
        ("a.csv", b'id,fact\n1,"Owls fly.\n2,Cats purr.', "row 2: a quotation mark"),
        ("a.jsonl", b'{"text": "Owls fly."}\n{', "row 2.*not JSON"),
    ],
    ids=range(12),
)
def test_bad_files_name_the_file_and_cause(write_file, name, content, message):
    with pytest.raises(InputError, match=f"{name}.*{message}"):
        read_items(write_file(name, content))


def test_scanned_pdf_is_refused(tmp_path):
    from PIL import Image

    Image.new("L", (50, 50)).save(tmp_path / "scan.pdf")
    with pytest.raises(InputError, match=r"no text layer.*OCR"):
        read_items(tmp_path / "scan.pdf")


def test_encrypted_pdf_is_refused(write_file):
    key = f"<{'ab' * 32}>"
    encryption = f"/Encrypt <</Filter /Standard /V 1 /R 2 /P -4 /O {key} /U {key}>> /ID [<00> <00>] /Root"
    data = (CASES / "rules.pdf").read_bytes().replace(b"/Root", encryption.encode())
    with pytest.raises(InputError, match=r"encrypted.*password"):
        read_items(write_file("a.pdf", data))


def test_oversized_files_are_refused(tmp_path, monkeypatch):
    with zipfile.ZipFile(tmp_path / "a.docx", "w") as archive:
        archive.writestr("word/document.xml", " " * 101)
    monkeypatch.setattr(markup, "MAX_MARKUP_BYTES", 100)
    monkeypatch.setattr(pdf, "MAX_PDF_PAGES", 1)
    for path in (tmp_path / "a.docx", CASES / "rules.md", CASES / "page.html", CASES / "rules.pdf"):
        with pytest.raises(InputError, match=r"more than.*Split it"):
            read_items(path)


FRAGMENTS = [
    *'\n\n\t,;|"#>:',
    "# ",
    "- ",
    "  ",
    "Owl",
    "id",
    "fact",
    "1",
    "IsA",
    "|-|-|\n",
    "**",
    "<table>",
    "<tr>",
    "<td>",
    "<th>",
    "<li>",
    "<dd>",
]


@settings(derandomize=True, max_examples=200, deadline=None)
@given(st.lists(st.sampled_from(FRAGMENTS), max_size=40), st.sampled_from(["md", "html", "csv"]))
def test_any_text_gives_located_facts_or_an_input_error(tmp_path_factory, fragments, suffix):
    path = tmp_path_factory.getbasetemp() / f"random.{suffix}"
    path.write_text(text := "".join(fragments))
    try:
        facts = read_facts(path)
    except InputError as error:
        assert path.name in str(error)
    else:
        assert all(1 <= fact.line <= text.count("\n") + 1 and fact.body for fact in facts)
