import numpy as np
import pytest
from safetensors.numpy import save_file

from grace.core.errors import InputError
from grace.perception.features import check_features, load_features

GOOD = np.arange(6).reshape(2, 3)


@pytest.mark.parametrize("array", [GOOD, GOOD.astype(">f8"), np.asfortranarray(GOOD, np.float16)])
def test_any_real_array_loads_as_float32(tmp_path, array):
    np.save(tmp_path / "a.npy", array)
    save_file({"regions": GOOD.astype(np.float16)}, tmp_path / "a.safetensors")
    for name in ("a.npy", "a.safetensors"):
        features = load_features(tmp_path / name)
        assert features.dtype == np.float32 and features.tolist() == GOOD.tolist()


def test_real_feature_file_loads_with_expected_shape(data):
    assert load_features(data / "formats/COCO_test2015_000000000001.npy").shape == (34, 2048)


@pytest.mark.parametrize(
    ("array", "cause"),
    [
        (np.array([[1.0], [np.nan]]), "row 2 holds NaN"),
        (np.array([[1e300]]), "infinite"),
        (np.zeros(3), r"shape is \[3\]"),
        (np.zeros((1, 2, 3)), r"shape is \[1, 2, 3\]"),
        (np.zeros((0, 3)), "empty"),
        (np.zeros((1001, 1)), "limit"),
        (np.array([["a"]]), "not real numbers"),
        (np.array([[{"pickled": 1}]]), "Python objects"),
    ],
)
def test_bad_arrays_name_the_cause(tmp_path, array, cause):
    np.save(tmp_path / "a.npy", array)
    with pytest.raises(InputError, match=rf"a\.npy: .*{cause}"):
        load_features(tmp_path / "a.npy")


@pytest.mark.parametrize("name", ["a.npy", "a.safetensors"])
def test_a_file_that_is_cut_short_or_has_a_damaged_header_gives_no_traceback(tmp_path, name):
    np.save(tmp_path / "a.npy", GOOD)
    save_file({"regions": GOOD}, tmp_path / "a.safetensors")
    whole = (tmp_path / name).read_bytes()
    for damaged in [*(whole[:size] for size in range(len(whole))), whole.replace(b"}", b"(")]:
        (tmp_path / name).write_bytes(damaged)
        with pytest.raises(InputError, match="damaged"):
            load_features(tmp_path / name)


def test_all_bad_files_are_reported_together(tmp_path):
    np.save(tmp_path / "a.npy", GOOD)
    np.save(tmp_path / "wide.npy", np.ones((2, 4)))
    save_file({"a": GOOD, "b": GOOD + 1}, tmp_path / "two.safetensors")
    names = ("a.npy", "wide.npy", "two.safetensors", "gone.npy", "x.pt")
    rows, causes = check_features(tmp_path / name for name in names)
    assert rows == {tmp_path / "a.npy": 2}
    assert [path.name for path in causes] == list(names[1:])
    expected = ("its width is 4, but that of", "2 arrays", "cannot read", "it is neither")
    assert all(part in cause for part, cause in zip(expected, causes.values(), strict=True))
