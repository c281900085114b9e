"""The child processes of the benchmarks: `python timed_parts.py PART` reads its arguments as JSON, and
prints its result as JSON."""

import json
import sys
import time
from collections.abc import Callable
from typing import Any
from unittest.mock import patch

Result = dict[str, Any]


def _measure_seconds(work: Callable[[], Any]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def time_api(train: str, test: str, knowledge: list[str], run: str) -> Result:
    """Times the stages that need no reasoner, in one process."""
    import grace

    return {
        "build-graphs": _measure_seconds(lambda: grace.build_graphs(train, test, knowledge, run=run)),
        "retrieve": _measure_seconds(lambda: grace.retrieve(run=run)),
        "eval": _measure_seconds(lambda: grace.evaluate(run=run, examples_only=True)),
    }


def time_retrieve(run: str) -> Result:
    """Times the stage, and separately the search, which alone may grow faster than the input."""
    import grace
    from grace.retrieval.search import search_pool

    elapsed = {"seconds": 0.0, "cpu_seconds": 0.0}

    def time_search(*arguments: Any, **options: Any) -> Any:
        wall_start, cpu_start = time.perf_counter(), time.process_time()
        hits = search_pool(*arguments, **options)
        elapsed["seconds"] += time.perf_counter() - wall_start
        elapsed["cpu_seconds"] += time.process_time() - cpu_start
        return hits

    with patch("grace.retrieval.retriever.search_pool", time_search):
        return grace.retrieve(run=run) | {"search": elapsed}


def time_questions(run: str) -> Result:
    """Times the path from test records to contexts and examples, and its search beside a FAISS flat index."""
    import faiss
    import numpy as np

    from grace.model import GraceModel
    from grace.retrieval.search import search_pool
    from grace.runs.directory import RunDirectory

    directory = RunDirectory(run)
    model = GraceModel.from_run(directory, directory.resolve_config("answer", None, None))

    def retrieve_examples(records: Any) -> None:
        model.retrieve(model.build_graphs(model.featurizer.perceive(records)))

    test = directory.read_records("test")[:4096]
    retrieve_examples(test[:1])  # Loads the models.
    with patch("grace.retrieval.retriever.search_pool", wraps=search_pool) as spy:
        total_seconds = _measure_seconds(lambda: retrieve_examples(test))

    (stored, queries, count), options = spy.call_args
    keys, terms, shots = stored[:], options["terms"], model.config.retrieval.shots
    flat_index = faiss.IndexFlatIP(keys.shape[1])
    flat_index.add(keys)

    def search_all_rows() -> Any:
        return search_pool(
            stored, queries, count, **options | {"excluded": [np.empty(0, int)] * len(queries)}
        )

    scores = queries.astype(float) @ keys.astype(float).T
    for term in terms:
        scores += term.weight * (term.pool @ term.queries).T
    thresholds = np.sort(scores, axis=1)[:, -shots]
    is_correct = [
        row[hits.rows[:shots]] >= threshold - 1e-9
        for hits, row, threshold in zip(search_all_rows(), scores, thresholds, strict=True)
    ]
    return {
        "ms_a_question": 1000 * total_seconds / len(test),
        "search_seconds": min(_measure_seconds(search_all_rows) for _ in range(3)),
        "faiss_seconds": min(_measure_seconds(lambda: flat_index.search(queries, shots)) for _ in range(3)),
        "agreement_percent": 100 * float(np.mean(is_correct)),
    }


def time_perception(photos: list[str], peer: bool) -> Result:
    """Times objects and a caption for each photo, by GRACE or default pipelines, with model loading."""
    from pathlib import Path

    from default_pipelines import DefaultPipelines

    from grace.core.cache import Cache
    from grace.core.config.perception import PerceptionConfig
    from grace.core.records import Record
    from grace.perception.perceive import perceive_records

    config, captions = PerceptionConfig(describe=True, image_encoders=()), list[str | None]()

    def run_grace() -> None:
        records = [Record(id=photo, question="?", image=Path(photo)) for photo in photos]
        captions.extend(record.caption for record in perceive_records(records, config, Cache()).records)

    def run_pipelines() -> None:
        pipelines = DefaultPipelines(config)
        for photo in map(Path, photos):
            pipelines.detect_objects(photo)
            captions.append(pipelines.generate_caption(photo))

    return {"seconds": _measure_seconds(run_pipelines if peer else run_grace), "captions": captions}


if __name__ == "__main__":
    parts: dict[str, Callable[..., Result]] = {
        "api": time_api,
        "retrieve": time_retrieve,
        "questions": time_questions,
        "perception": time_perception,
    }
    print(json.dumps(parts[sys.argv[1]](**json.load(sys.stdin))))
