import torch
import torch.nn.functional as F

from grace.debias.counterfactuals import build_counterfactual, select_critical_set

# Logits are the sum of the objects, so object 0 speaks for answer 0, and object 1 for answer 1.
OBJECTS = torch.tensor([[[4.0, 0, 0], [0, 1, 0], [1, 0, 0], [9, 0, 0]]])
REAL = torch.tensor([[True, True, True, False]])


def answer(objects):
    return objects[:, :3].sum(dim=1)


def test_critical_set_is_the_smallest_that_reaches_the_threshold():
    contributions = torch.tensor([[2.0, 5, -4, 3, 99], [-1, 0, -2, 0, 99]])
    mask = torch.tensor([[True] * 4 + [False]] * 2)
    assert select_critical_set(contributions, mask, 0.65).int().tolist() == [[0, 1, 0, 1, 0], [0] * 5]
    assert select_critical_set(contributions, mask, 0.5).int().tolist() == [[0, 1, 0, 0, 0], [0] * 5]


def test_denied_answer_gets_the_unlikelihood_gradient():
    sample = build_counterfactual(answer, OBJECTS, REAL, torch.tensor([0]))
    assert sample.critical.tolist() == [[True, False, False, False]]
    assert sample.features.tolist() == [[[0, 0, 0], *OBJECTS[0, 1:].tolist()]]
    logits = answer(sample.features).requires_grad_()
    (actual,) = torch.autograd.grad(F.cross_entropy(logits, sample.compute_targets(logits)), logits)
    (expected,) = torch.autograd.grad(-(1 - logits.softmax(-1)[0, 0]).log(), logits)
    torch.testing.assert_close(actual, expected)


def test_other_true_answers_remain():
    sample = build_counterfactual(answer, OBJECTS / 9, REAL, torch.tensor([[0.9, 0, 0.1]]))
    torch.testing.assert_close(sample.compute_targets(torch.zeros(1, 3)), torch.tensor([[0, 0, 0.1]]))


def test_a_sample_with_nothing_to_mask_has_zero_targets():
    for mask, label in ((REAL & False, 0), (REAL, 2)):
        sample = build_counterfactual(answer, OBJECTS, mask, torch.tensor([label]))
        assert not sample.compute_targets(torch.zeros(1, 3)).any()


def test_critical_set_search_leaves_parameter_gradients_unset():
    layer = torch.nn.Linear(3, 1)
    sample = build_counterfactual(lambda x: layer(answer(x)), OBJECTS, REAL, torch.tensor([0]))
    assert layer.weight.grad is None
    assert sample.compute_targets(torch.zeros(1, 1)).tolist() == [[0]]
