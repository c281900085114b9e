import pytest
import torch

from grace.core.cache import Cache
from grace.core.errors import ModelError
from grace.core.files import hash_values
from grace.perception.extraction import Task, run_extractor


class UppercaseExtractor:
    """A complete extractor, which runs out of memory on more than `max_batch_size` inputs."""

    cache_kind, progress_label, batch_size, settings = "letters", "", 8, "v1"

    def __init__(self, max_batch_size=8):
        self.max_batch_size, self.computed = max_batch_size, []

    def load_model(self, device):
        return self.compute

    def compute(self, texts):
        if len(texts) > self.max_batch_size:
            raise torch.OutOfMemoryError
        self.computed += texts
        return [text.upper().encode() for text in texts]

    def deserialize(self, data):
        return data.decode()


def extract_letters(extractor, letters="abcde"):
    tasks = {index: Task((letter,), letter) for index, letter in enumerate(letters)}
    return "".join(run_extractor(extractor, tasks, Cache(), device="cpu").values())


def test_each_identity_is_computed_once_and_results_keep_task_order():
    extractor = UppercaseExtractor()
    assert (extract_letters(extractor, "bab"), extract_letters(extractor, "cab")) == ("BAB", "CAB")
    assert extractor.computed == ["b", "a", "c"]


def test_cache_key_is_version_settings_and_identity():
    Cache().get_table("letters").put_many({hash_values(1, "v1", "a"): b"stored"})
    assert extract_letters(UppercaseExtractor(), "a") == "stored"


def test_batch_size_halves_after_out_of_memory():
    assert extract_letters(UppercaseExtractor(max_batch_size=2)) == "ABCDE"


def test_out_of_memory_on_one_input_suggests_cpu():
    with pytest.raises(ModelError, match="device=cpu"):
        extract_letters(UppercaseExtractor(max_batch_size=0))
