import pytest

from grace.datasets.tables.reading import read_sheet


def make_sheet(directory, names, files):
    for file in files:
        (directory / file).parent.mkdir(parents=True, exist_ok=True)
        (directory / file).touch()
    lines = ["image\tquestion", *(f"{name}\tWhat?" for name in names)]
    (directory / "a.tsv").write_text("\n".join(lines), encoding="utf-8")
    return read_sheet(directory / "a.tsv", "any")


@pytest.mark.parametrize(
    "name",
    [
        "Photos/café.JPG",
        ".\\photos\\CAFÉ.jpg",
        "Photos\\..\\Photos\\café.JPG",
        "C:\\Users\\me\\Photos\\café.JPG",
        '"""D:/photos/café.jpg"""',
        "\\\\nas\\share\\Photos\\café.jpg",
        "/Users/nobody-here/Photos/café.jpg",
        "\u202aC:\\Users\\me\\Photos\\café.JPG",
        "café.jpg",
    ],
)
def test_foreign_path_resolves_to_local_file(tmp_path, name):
    file = "Photos/cafe\u0301.JPG"
    assert make_sheet(tmp_path, [name], [file]).records[2].image.samefile(tmp_path / file)


def test_a_missing_photo_is_not_replaced_by_one_from_another_directory(tmp_path):
    records = make_sheet(tmp_path, ["1.jpg", "2.jpg"], ["1.jpg", "other/2.jpg"]).records
    assert records[3].image == tmp_path / "2.jpg"
    assert make_sheet(tmp_path, ["3.jpg"], ["one/3.jpg", "two/3.jpg"]).records[2].image == tmp_path / "3.jpg"


def test_local_absolute_path_is_not_remapped(tmp_path):
    (tmp_path / "other").mkdir()
    missing = tmp_path / "other" / "1.jpg"
    assert make_sheet(tmp_path, [missing], ["1.jpg"]).records[2].image == missing


def test_missing_photo_uses_the_detected_directory(tmp_path):
    records = make_sheet(tmp_path, ["1.jpg", "2.jpg"], ["photos/1.jpg"]).records
    assert records[3].image == tmp_path / "photos" / "2.jpg"


def test_distinct_paths_do_not_resolve_to_one_file(tmp_path):
    sheet = make_sheet(tmp_path, ["C:\\cats\\1.jpg", "C:\\dogs\\1.jpg"], ["1.jpg"])
    assert not sheet.records and all("could both be" in bad_row.cause for bad_row in sheet.bad_rows)


def test_ambiguous_name_is_rejected(tmp_path):
    sheet = make_sheet(tmp_path, ["Cat.jpg"], ["cat.jpg", "CAT.jpg"])
    if (tmp_path / "Cat.jpg").exists():
        pytest.skip("this file system ignores letter case")
    assert "could be CAT.jpg or cat.jpg" in sheet.bad_rows[0].cause
