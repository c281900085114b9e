import networkx as nx
import numpy as np
import pytest
from scipy import sparse

from grace.compute.disk_rows import DiskRows
from grace.graphs.infer import infer_graphs
from grace.graphs.train import create_graph_model
from grace.retrieval.search import SparseTerm, search_pool
from grace.retrieval.simrank import (
    Subgraph,
    compute_concept_distributions,
    compute_simrank,
    map_to_concepts,
    merge_subgraphs,
)
from tests.fakes import FakeEncoder
from tests.graphs.helpers import CONFIG, CPU, make_inputs

NO_ROWS = np.empty(0, int)


def store_keys(keys):
    rows = DiskRows.create(None, keys.shape[1], "float32")
    rows.append(keys)
    return rows


def test_equation_9_is_the_mean_cosine_of_all_node_pairs():
    graphs = infer_graphs(create_graph_model(CONFIG, 0, CPU), make_inputs()[1])
    first, last = (graphs.nodes[graphs.layout.get_node_slice(g)].astype(float) for g in (0, 4))
    cosines = [a @ b / np.linalg.norm(a) / np.linalg.norm(b) for a in first for b in last]
    means = graphs.compute_mean_nodes()
    assert means[0] @ means[4] == pytest.approx(np.mean(cosines), abs=2e-4)


def test_simrank_of_a_path_by_hand():
    # The ends share their only neighbour, and an end and the middle never meet.
    path = sparse.csr_array(np.array([[0, 1, 0], [1, 0, 1], [0, 1, 0]], float))
    np.testing.assert_allclose(compute_simrank(path, 0.8), [[1, 0, 0.8], [0, 1, 0], [0.8, 0, 1]], atol=1e-6)


@pytest.mark.parametrize("seed", range(4))
def test_simrank_matches_networkx(seed):
    graph = nx.gnp_random_graph(25, 0.12, seed=seed, directed=bool(seed % 2))
    random = np.random.default_rng(seed)
    nx.set_edge_attributes(graph, {edge: random.uniform(0.1, 1) for edge in graph.edges}, "weight")
    reference = nx.simrank_similarity(graph, importance_factor=0.8, tolerance=1e-8)
    expected = [[reference[a][b] for b in graph] for a in graph]
    np.testing.assert_allclose(compute_simrank(nx.to_scipy_sparse_array(graph), 0.8), expected, atol=5e-4)


def create_subgraph(*concepts):
    return Subgraph(list(concepts), 0.5 * (1 - np.eye(len(concepts))))


def test_equations_10_and_11_by_hand():
    concepts, pool = (
        ["man", "phone", "woman"],
        [create_subgraph("man", "phone"), create_subgraph("woman", "phone", "phone")],
    )
    indexes = map_to_concepts(pool, concepts, FakeEncoder())
    merged = merge_subgraphs(pool, indexes, 3)
    assert merged.toarray().tolist() == [[0, 1, 0], [1, 0, 2], [0, 2, 0]]
    query = compute_concept_distributions(
        map_to_concepts([create_subgraph("old man", "phone")], concepts, FakeEncoder()), 3
    )
    term = SparseTerm(
        2.33, compute_concept_distributions(indexes, 3), (query @ compute_simrank(merged, 0.8)).T
    )
    keys = np.array([[0, 1], [0.5, 0.5]], np.float32)  # The mean unit node vectors.

    (hits,) = search_pool(
        store_keys(keys), np.array([[1, 0]], np.float32), 2, excluded=[NO_ROWS], terms=[term]
    )
    assert hits.rows.tolist() == [1, 0]
    assert term.compute_values(0, hits.rows) == pytest.approx([(0.8 + 0 + 0 + 1) / 4, (1 + 0 + 0 + 1) / 4])
    assert hits.scores == pytest.approx([0.5 + 2.33 * 0.45, 0 + 2.33 * 0.5])


@pytest.mark.parametrize("weight", [0, 0.2, 2.33, 50])
def test_search_agrees_with_exhaustive_scoring(weight, monkeypatch):
    monkeypatch.setattr("grace.retrieval.search._TILE_ROWS", 70)
    random = np.random.default_rng(0)
    keys, queries = (random.normal(size=(n, 8)).astype(np.float32) / 3 for n in (600, 30))
    similarity = random.random((40, 40), np.float32)
    pool, own = (
        compute_concept_distributions([random.integers(40, size=3) for _ in range(n)], 40) for n in (600, 30)
    )
    scores = queries @ keys.T + weight * own @ similarity @ pool.T
    excluded = [np.argsort(-row)[[0, 3, 300]] for row in scores]
    results = search_pool(
        store_keys(keys),
        queries,
        20,
        excluded=excluded,
        terms=[SparseTerm(weight, pool, (own @ similarity).T)],
    )
    for hits, row, excluded_rows in zip(results, scores, excluded, strict=True):
        row[excluded_rows] = -np.inf
        assert hits.rows.tolist() == np.argsort(-row)[:20].tolist()


def test_a_small_pool_returns_all_rows_that_are_not_excluded():
    keys = np.eye(3, dtype=np.float32)
    some, none = search_pool(store_keys(keys), keys[:2], 20, excluded=[np.array([1]), np.arange(3)])
    assert (some.rows.tolist(), none.rows.tolist()) == ([0, 2], [])
