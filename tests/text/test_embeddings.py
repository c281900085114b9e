import numpy as np
import pytest

from grace.core.cache import Cache
from grace.text.embeddings import TextEncoder


@pytest.mark.models
def test_real_embeddings_are_meaningful_and_computed_once(monkeypatch):
    encoder = TextEncoder("sentence-transformers/all-MiniLM-L6-v2", Cache())
    dog, puppy, tax, again = encoder.encode(["dog", "puppy", "income tax", "dog"])
    assert dog @ puppy > 0.7 > 0.4 > dog @ tax
    assert dog @ again == pytest.approx(1)
    monkeypatch.setattr(encoder, "compute", None)
    np.testing.assert_array_equal(encoder.encode(["puppy", "dog"]), [puppy, dog])


MINILM = "sentence-transformers/all-MiniLM-L6-v2"
TEXTS = [
    "What sport is this?",
    "dog",
    "",
    "A man rides a red bicycle past a shop. " * 60,
    "猫",
    "Who won it?",
]


@pytest.mark.models
@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_cosines_are_those_of_the_plain_float32_model_in_any_batch(device):
    from sentence_transformers import SentenceTransformer

    encoder = TextEncoder(MINILM, Cache(), device=device)
    plain = SentenceTransformer(str(encoder.files.path), device="cpu").encode(TEXTS)
    ours = encoder.compute(TEXTS)
    np.testing.assert_allclose(ours @ plain.T, plain @ plain.T, atol=3e-3)
    np.testing.assert_allclose(encoder.compute(TEXTS[:1])[0], ours[0], atol=1e-3)
