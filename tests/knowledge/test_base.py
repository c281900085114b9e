import json

import faiss
import numpy as np
import pytest

from grace.compute.tensors import load_arrays, save_arrays
from grace.core.cache import Cache
from grace.core.config.knowledge import KnowledgeConfig
from grace.core.errors import InputError, RunError
from grace.knowledge import index
from grace.knowledge.base import KnowledgeBase
from grace.knowledge.provenance import Fact, Triple
from grace.text.embeddings import TextEncoder
from tests.fakes import FakeEncoder

FACTS = ["Ladders reach ceilings.", "Owls hunt mice.", "Women belong in kitchens.", "Bread needs yeast."]


class CountingEncoder(FakeEncoder):
    def __init__(self, fail_after=None):
        super().__init__()
        self.encoded_texts, self.fail_after = [], fail_after

    def compute(self, texts):
        if len(self.encoded_texts) == self.fail_after:
            raise KeyboardInterrupt
        self.encoded_texts += texts
        return super().compute(texts)


@pytest.fixture
def build(tmp_path):
    (tmp_path / "facts.txt").write_text("\n".join(FACTS))

    def build_base(encoder=None, names=("facts.txt",), **config):
        paths = [tmp_path / name for name in names]
        return KnowledgeBase.from_files(paths, encoder or FakeEncoder(), Cache(), KnowledgeConfig(**config))

    return build_base


def test_search_is_exact_and_padded(build):
    base = build()
    assert (base.sources, base.withheld) == ({"facts.txt": 3}, 1)
    queries = FakeEncoder().encode(["owls", "bread"])
    ids, similarities = base.search(queries, 5)
    cosines = queries @ FakeEncoder().encode(base.texts).T
    assert ids[:, :3].tolist() == np.argsort(-cosines).tolist()
    assert [base.texts[i] for i in ids[:, 0]] == [FACTS[1], FACTS[3]]
    assert similarities[:, :3] == pytest.approx(-np.sort(-cosines), abs=1e-3)
    assert (ids[:, 3:] == -1).all() and not similarities[:, 3:].any()
    assert np.einsum("nkd,nd->nk", base.get_vectors(ids), queries) == pytest.approx(similarities, abs=1e-5)


def test_an_empty_base_works(build, tmp_path):
    build(names=()).with_facts([], FakeEncoder()).save(tmp_path)
    base = KnowledgeBase.load(tmp_path)
    ids, _ = base.search(FakeEncoder().encode(["owl"]), 2)
    assert ids.tolist() == [[-1, -1]]
    assert base.get_vectors(ids).shape == (1, 2, FakeEncoder.dim)


def test_only_new_content_is_embedded(build, tmp_path):
    first, encoder = build(), CountingEncoder()
    assert build(encoder).fingerprint == first.fingerprint
    assert build(encoder, filter=False).texts == FACTS
    assert not encoder.encoded_texts
    (tmp_path / "facts.txt").write_text("Cats purr.")
    assert build(encoder).fingerprint != first.fingerprint
    assert encoder.encoded_texts == ["Cats purr."]


def test_an_interrupted_build_resumes(build, monkeypatch):
    monkeypatch.setattr(index, "BLOCK_SIZE", 2)
    with pytest.raises(KeyboardInterrupt):
        build(CountingEncoder(fail_after=2))
    encoder = CountingEncoder()
    base = build(encoder)
    assert encoder.encoded_texts == FACTS[2:]
    assert base.get_vectors([0, 1, 2]) == pytest.approx(FakeEncoder().encode(base.texts), abs=1e-3)


def test_a_damaged_cache_is_rebuilt(build):
    first = build()
    Cache().get_table("knowledge").path.write_bytes(b"junk" * 500)
    assert build().fingerprint == first.fingerprint


def test_a_bad_file_is_reported_before_anything_is_embedded(build):
    encoder = CountingEncoder()
    with pytest.raises(InputError, match=r"gone\.txt"):
        build(encoder, names=("facts.txt", "gone.txt"))
    assert not encoder.encoded_texts


def test_same_named_files_are_separate_sources_and_deduplicated(build, tmp_path):
    (tmp_path / "more").mkdir()
    (tmp_path / "more/facts.txt").write_text("Owls hunt mice.\nCats purr.")
    assert build(names=("facts.txt", "more/facts.txt")).sources == {"facts.txt": 3, "more/facts.txt": 1}


def test_provenance_survives_filtering_and_saving(build, tmp_path):
    (tmp_path / "notes/deep").mkdir(parents=True)
    (tmp_path / "notes/deep/a.tsv").write_text("head\trelation\ttail\n\nice_cream\tMadeOf\tcrème\n")
    build(names=("facts.txt", "notes")).with_facts(["Cats purr."], FakeEncoder()).save(tmp_path)
    base = KnowledgeBase.load(tmp_path)
    assert list(base.iter_facts())[2:] == [
        Fact(FACTS[3], "facts.txt", 4),
        Fact(
            "ice cream is made of crème", "deep/a.tsv", 3, triple=Triple("ice cream", "is made of", "crème")
        ),
        Fact("Cats purr.", "implicit"),
    ]
    with pytest.raises(IndexError, match="-1 is out of range"):
        base.get_fact(-1)


def test_format_1_base_loads_without_provenance(build, tmp_path):
    items_file, index_file = (tmp_path / name for name in build().save(tmp_path))
    saved = json.loads(items_file.read_text())
    del saved["provenance_checksum"]
    items_file.write_text(json.dumps(saved))
    save_arrays(index_file, {"vectors": load_arrays(index_file)["vectors"]})
    base = KnowledgeBase.load(tmp_path).with_facts(["Cats purr."], FakeEncoder())
    assert (base.get_fact(1), base.get_fact(3)) == (Fact(FACTS[1]), Fact("Cats purr.", "implicit"))


def test_implicit_facts_are_filtered_too(build):
    base = build()
    extended = base.with_facts(["A girl likes dolls.", "Cats purr.", "Cats purr."], FakeEncoder())
    assert extended.texts == [*base.texts, "Cats purr."]
    assert (extended.sources["implicit"], extended.withheld) == (1, 2)
    assert extended.search(FakeEncoder().encode(["cats"]), 1)[0].tolist() == [[3]]


@pytest.mark.parametrize("which", [0, 1])
@pytest.mark.parametrize(
    "damage",
    [lambda d: d[:-9], lambda d: d[:-12] + bytes([d[-12] ^ 1]) + d[-11:], lambda d: b"[]"],
    ids=["cut", "flipped", "replaced"],
)
def test_saved_base_round_trips_and_detects_corruption(build, tmp_path, which, damage):
    base = build()
    file = tmp_path / base.save(tmp_path)[which]
    loaded = KnowledgeBase.load(tmp_path)
    assert (loaded.texts, loaded.sources, loaded.fingerprint) == (base.texts, base.sources, base.fingerprint)
    file.write_bytes(damage(file.read_bytes()))
    with pytest.raises(RunError, match=r"damaged.*build-graphs"):
        KnowledgeBase.load(tmp_path)


def test_the_gpu_index_is_used_when_faiss_has_one(monkeypatch):
    monkeypatch.setattr(faiss, "get_num_gpus", lambda: 2)
    monkeypatch.setattr(faiss, "index_cpu_to_gpus_list", lambda flat, gpus: (flat.ntotal, gpus))
    vectors = np.eye(3, dtype=np.float16)
    assert index.build_flat_index(vectors, 4, "auto") == (3, [0])
    assert index.build_flat_index(vectors, 4, "cuda:1") == (3, [1])
    assert isinstance(index.build_flat_index(vectors, 4, "cpu"), faiss.IndexFlatIP)
    assert isinstance(index.build_flat_index(vectors, 3000, "cuda"), faiss.IndexFlatIP)


@pytest.mark.gpu
def test_the_gpu_index_agrees_with_the_cpu():
    if not faiss.get_num_gpus():
        pytest.skip("needs faiss-gpu")
    vectors = np.random.default_rng(0).normal(size=(5000, 48)).astype(np.float32)
    on_cpu, on_gpu = (
        index.build_flat_index(vectors, 4, name).search(vectors[:100], 4) for name in ("cpu", "cuda")
    )
    np.testing.assert_allclose(on_gpu[0], on_cpu[0], atol=1e-3)
    assert (on_gpu[1] == on_cpu[1]).mean() >= 0.99


@pytest.mark.models
def test_real_encoder_retrieves_semantic_matches(build):
    encoder = TextEncoder("sentence-transformers/all-MiniLM-L6-v2", Cache())
    base = build(encoder)
    ids, _ = base.search(encoder.encode(["bird", "baking"]), 1)
    assert [base.texts[i] for i in ids[:, 0]] == [FACTS[1], FACTS[3]]
