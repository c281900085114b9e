import importlib
import sys
from itertools import product
from pathlib import Path

import numpy as np
import pytest

from grace.core.records import Record
from grace.evaluation.intervals import Statistic
from tests.fakes import FakeEncoder
from tests.runs import write_rows


@pytest.fixture
def script(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "scripts")
    monkeypatch.setattr(importlib.import_module("lpf_study"), "TextEncoder", FakeEncoder)
    return importlib.import_module("lpf_tables")


def rows(usual, rare):
    kinds = {"yes/no": "is it", "number": "how many", "other": "what is"}
    return [
        {
            "image_id": f"{usual}{image}",
            "question": f"{kinds[kind]}?",
            "objects": [{"label": label, "box": [0, 0, 0.5, 0.5]} for label in ("cat", "dog")],
            "answers": [usual if image % 4 else rare],
            "answer_type": kind,
            "question_type": kinds[kind],
        }
        for image, kind in product(range(20), kinds)
    ]


def test_gamma_is_the_best_on_val_that_keeps_other(script):
    def val(overall, other):
        return {
            "val": {"overall": Statistic(overall, np.zeros(1), 1), "other": Statistic(other, np.zeros(1), 1)}
        }

    assert script.choose_gamma({1: val(40, 31), 2: val(45, 29.5), 5: val(50, 28)}, val(30, 30)) == 2
    assert script.choose_gamma({1: val(40, 28), 5: val(50, 27)}, val(30, 30)) == 1


def test_shuffling_gives_every_image_the_objects_of_another(script):
    records = [
        Record(id=str(n), image_id=str(n // 2), question="?", objects=[str(n // 2)]) for n in range(10)
    ]
    pairs = {(r.image_id, r.objects[0].label) for r in sys.modules["lpf_study"].shuffle_images(records, 0)}
    assert len(pairs) == len({label for _, label in pairs}) == 5
    assert all(image != label for image, label in pairs)


def test_the_script_writes_its_tables_and_figures(script, tmp_path, monkeypatch):
    for name, answers in (("train", "xy"), ("val", "yx"), ("test", "yx")):
        write_rows(tmp_path / f"{name}.jsonl", rows(*answers))
    small = ["vqa.hidden_dim=8", "vqa.training.epochs=1", "evaluation.resamples=100"]
    arguments = [str(tmp_path), f"--out={tmp_path / 'out'}", "--gammas=1", *(f"--set={s}" for s in small)]
    monkeypatch.setattr(sys, "argv", ["lpf_tables.py", *arguments])
    script.main()
    lines = [line.split("|") for line in (tmp_path / "out" / "tables.md").read_text("utf-8").splitlines()]
    test = {cells[1].strip(): cells[3].strip() for cells in reversed(lines) if len(cells) > 3}
    assert (test["Prior"], test["Inverted prior"]) == ("25.00", "75.00")
    assert {"BAN + LPF, γ = 1", "UpDn + LMH + CSS", "UpDn + focal, γ = 1"} <= test.keys()
    assert len(list((tmp_path / "out").glob("*.png"))) == 2
