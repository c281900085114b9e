import faiss
import numpy as np
import pytest
from scipy import sparse

from grace.compute.disk_rows import DiskRows
from grace.retrieval import search
from grace.retrieval.search import SparseTerm, search_pool

ROWS, QUERIES, WIDTH = 3000, 70, 65


@pytest.fixture(autouse=True)
def small_tiles(monkeypatch):
    monkeypatch.setattr(search, "_TILE_ROWS", 128)
    monkeypatch.setattr(search, "_TILE_QUERIES", 32)


def create_problem(shape="plain", term_count=2):
    random = np.random.default_rng(0)
    keys, queries = (random.normal(size=(n, WIDTH)).astype(np.float32) / 8 for n in (ROWS, QUERIES))
    if shape == "outliers":
        keys[::200, 0], queries[::3, 1] = 40, -40
    elif shape == "similar":  # The scores are nearly equal.
        keys = 1 + keys / 1000
    elif shape == "rising":  # Each tile beats all before it.
        keys = keys[np.argsort(keys @ queries[0])]
    elif shape == "zeros":
        keys[1024:1280], queries[5] = 0, 0
    terms = [
        SparseTerm(weight, sparse.random_array((ROWS, 50), density=0.03, format="csr", rng=random), values)
        for weight, values in zip([0.3, 2.0][:term_count], random.random((2, 50, QUERIES)), strict=False)
    ]
    scores = queries.astype(float) @ keys.T + sum(
        term.weight * (term.pool @ term.queries).T for term in terms
    )
    excluded = [np.argsort(-row)[: index % 5 * 2 : 2] for index, row in enumerate(scores)]
    for row, excluded_rows in zip(scores, excluded, strict=True):
        row[excluded_rows] = -np.inf
    stored = DiskRows.create(None, WIDTH, "float32")
    stored.append(keys)
    return (stored, queries, 10), {"excluded": excluded, "terms": terms}, scores


def assert_exhaustive(results, scores):
    for hits, row in zip(results, scores, strict=True):
        assert len(set(hits.rows)) == 10
        np.testing.assert_allclose(hits.scores, np.sort(row)[::-1][:10], rtol=1e-5, atol=1e-5)
        np.testing.assert_allclose(hits.scores, row[hits.rows], rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize("term_count", [0, 2])
@pytest.mark.parametrize("shape", ["plain", "outliers", "similar", "rising", "zeros"])
def test_the_result_is_that_of_exhaustive_scoring(shape, term_count):
    arguments, options, scores = create_problem(shape, term_count)
    assert_exhaustive(search_pool(*arguments, **options, device="cpu"), scores)


def test_keys_alone_go_to_the_gpu_index_when_faiss_has_one(monkeypatch):
    moved = []
    monkeypatch.setattr(faiss, "get_num_gpus", lambda: 1)
    monkeypatch.setattr(faiss, "index_cpu_to_gpus_list", lambda flat, gpus: moved.append(gpus) or flat)
    arguments, options, scores = create_problem(term_count=0)
    assert_exhaustive(search_pool(*arguments, **options, device="auto"), scores)
    assert moved == [[0]]


@pytest.mark.gpu
@pytest.mark.parametrize("term_count", [0, 2])
def test_cuda_agrees_with_exhaustive_scoring_on_the_cpu(term_count):
    arguments, options, scores = create_problem(term_count=term_count)
    assert_exhaustive(search_pool(*arguments, **options, device="cuda"), scores)
