import pytest

from grace.core.errors import ConfigError
from grace.datasets.addresses import load_addresses
from grace.datasets.benchmarks import BENCHMARKS, find_benchmark


@pytest.mark.parametrize("benchmark", BENCHMARKS)
def test_shipped_addresses_cover_required_files(benchmark):
    splits = find_benchmark(benchmark).splits
    provided = {name for address in load_addresses().files[benchmark] for name in address.contents}
    assert provided == {*splits["train"].files, *splits["test"].files}


def test_mirror_replaces_urls_and_keeps_checksums():
    addresses = load_addresses(mirror="http://127.0.0.1:1/m/")
    all_addresses = [
        *(a for files in addresses.files.values() for a in files),
        *addresses.photo_archives.values(),
    ]
    assert [a.url for a in all_addresses] == [f"http://127.0.0.1:1/m/{a.name}" for a in all_addresses]
    assert len({a.name for a in all_addresses}) == len(all_addresses)
    assert addresses.coco_photos == "http://127.0.0.1:1/m"
    assert addresses.files["wikitext-2"][0].sha256


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("files: {okvq: []}", "unknown key files.okvq"),
        ("files: {okvqa: []}", "at least 1 item"),
        ("files: {okvqa: [{url: 'file:///a.zip'}]}", "not an http"),
        ("files: {okvqa: [{url: 'http://127.0.0.1/..'}]}", "does not end in a file name"),
        ("photos: x", "photos: Extra inputs"),
    ],
)
def test_invalid_address_file_is_rejected(tmp_path, text, message):
    (tmp_path / "mine.yaml").write_text(text)
    with pytest.raises(ConfigError, match=message):
        load_addresses(tmp_path / "mine.yaml")


@pytest.mark.parametrize("mirror", ["", "some/directory", "ftp://127.0.0.1", "http://[bad"])
def test_invalid_mirror_is_rejected(mirror):
    with pytest.raises(ConfigError, match="--mirror"):
        load_addresses(mirror=mirror)
