import numpy as np
import pytest
import torch

from grace.compute.training import use_seed
from grace.core.config.vqa import VqaConfig
from grace.debias.fusions import BAN, SMRL, UpDn
from grace.debias.inputs import GEOMETRY_DIM, Objects, VqaBatch, compute_geometry
from grace.debias.model import create_vqa_model


def test_geometry_holds_the_box_and_the_count_of_its_label():
    boxes = np.full((1, 5, 4), np.nan, np.float32)
    boxes[0, 0] = 0, 0.5, 1, 0.75
    labels, mask = np.array([[7, 7, 3, 0, 7]]), np.array([[True] * 4 + [False]])
    actual = compute_geometry(Objects(labels, 0 * labels, boxes, np.zeros((1, 5, 0)), mask))[0]
    assert actual[0, :7].tolist() == [-1, 0, 1, 0.5, 1, -0.5, 0]
    assert not actual[1:, :7].any()
    assert [np.flatnonzero(row[7:]).tolist() for row in actual[:4]] == [[1], [1], [0], []]


@pytest.mark.parametrize("new", [lambda: UpDn(16), lambda: BAN(16, 2), lambda: SMRL(16)])
def test_a_fusion_ignores_padding_and_the_order_of_objects(new):
    with use_seed(0):
        fusion, question, words, objects = new(), torch.randn(1, 16), *torch.randn(2, 1, 5, 16)
    mask = torch.tensor([[True] * 3 + [False] * 2])
    joint, attention = fusion(question, words, mask, objects, mask)
    alone, reverse = fusion(question, words[:, :3], mask[:, :3], objects[:, :3].flip(1), mask[:, :3])
    torch.testing.assert_close(joint, alone)
    torch.testing.assert_close(attention[:, :3], reverse.flip(1))
    assert attention[:, :3].sum().item() == pytest.approx(1)


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_mixed_precision_never_runs_the_gru_in_float16(device):
    model, states = create_vqa_model(VqaConfig(), text_dim=4, feature_dim=0, answers=3, seed=0).to(device), []
    model.gru.register_forward_hook(lambda _, given, output: states.append(output[1]))
    words, objects = (torch.ones(1, 2, width, device=device) for width in (4, 4 + GEOMETRY_DIM))
    mask = torch.ones(1, 2, dtype=torch.bool, device=device)
    with torch.autocast(device, torch.bfloat16):
        assert model(VqaBatch(words, torch.tensor([2]), mask, objects, mask)).logits.dtype == torch.bfloat16
    assert states[0].dtype != torch.float16
