"""A GPU trains in bfloat16 by default. A CPU's autocast shows whether the models can."""

import json

import pytest

from grace.compute import training
from grace.pipeline.build import build_graphs
from grace.pipeline.retrieve import retrieve
from tests.runs import TINY_SETTINGS, use_fake_encoder, write_input_files


def test_the_graph_model_and_the_reasoning_network_train_in_bfloat16(tmp_path, monkeypatch):
    use_fake_encoder(monkeypatch)
    monkeypatch.setattr(training, "has_bfloat16", lambda device: True)
    files, first = write_input_files(tmp_path / "data"), []
    for precision in ("float32", "bfloat16"):
        run = tmp_path / precision
        keys = dict.fromkeys(("graph.training.precision", "retrieval.network.training.precision"), precision)
        build_graphs(*files, run=run, settings=TINY_SETTINGS | keys)
        retrieve(run=run)
        first.append(
            [json.loads(path.read_bytes())["total"][0] for path in sorted(run.glob("*-losses.json"))]
        )
    assert len(first[0]) >= 2
    assert first[1] != first[0]
    assert first[1] == pytest.approx(first[0], rel=0.1)
