from math import exp, log

import pytest
import torch
import torch.nn.functional as F
from hypothesis import given, settings
from hypothesis import strategies as st

from grace.compute.training import use_seed
from grace.core.config.objectives import BUILT_IN_OBJECTIVES
from grace.core.errors import ConfigError
from grace.debias.objectives import make_objective

NAMES = list(BUILT_IN_OBJECTIVES)
REWEIGHTING = ("lpf", "focal", "precomputed")

# One sample and two answers. The model says 1/4 and 3/4, and the language prior 4/5 and 1/5.
LOGITS = torch.tensor([[0.0, log(3)]])
PRIOR = torch.tensor([[0.8, 0.2]])
INPUTS = {"question": torch.ones(1, 3), "joint": torch.ones(1, 4), "prior": PRIOR}
FIRST = torch.tensor([0])


def create_objective(name, gamma=2.0, answers=2):
    with use_seed(0):
        return make_objective(name, question_dim=3, joint_dim=4, answers=answers, gamma=gamma, hidden_dim=16)


def set_constant_output(layer, outputs):
    """Makes a linear layer give `outputs`, whatever its input."""
    layer.weight.data.zero_()
    layer.bias.data = torch.tensor(outputs)


def make_random_case(seed=0, scale=1.0):
    with use_seed(seed):
        logits, question, joint = ((scale * torch.randn(6, n)).requires_grad_() for n in (5, 3, 4))
        prior, labels = (scale * torch.randn(6, 5)).softmax(-1), torch.randint(5, (6,))
    return logits, labels, {"question": question, "joint": joint, "prior": prior}


def compute_gradient(loss, tensor):
    (actual,) = torch.autograd.grad(loss, tensor, retain_graph=True, materialize_grads=True)
    return actual


@pytest.mark.parametrize(
    ("name", "hard", "soft"),
    [
        ("ce", log(4), 0.25 * log(4) + 0.75 * log(4 / 3)),
        ("focal", 0.75**2 * log(4), 0.25 * 0.75**2 * log(4) + 0.75 * 0.25**2 * log(4 / 3)),
        ("precomputed", 0.2**2 * log(4), 0.25 * 0.2**2 * log(4) + 0.75 * 0.8**2 * log(4 / 3)),
        (
            "lpf",
            0.2**2 * log(4) - log(0.8),
            0.25 * (0.2**2 * log(4) - log(0.8)) + 0.75 * (0.8**2 * log(4 / 3) - log(0.2)),
        ),
    ],
)
def test_hand_worked_values(name, hard, soft):
    objective = create_objective(name)
    if name == "lpf":
        set_constant_output(objective.branch[-1], [log(0.8), log(0.2)])
    assert objective(LOGITS, FIRST, **INPUTS).item() == pytest.approx(hard)
    assert objective(LOGITS, torch.tensor([[0.3, 0.9]]), **INPUTS).item() == pytest.approx(soft)


def test_hand_worked_rubi():
    objective = create_objective("rubi")
    set_constant_output(
        objective.branch[-1], [5.0, 0.0]
    )  # The mask halves the second logit: the odds are 1 to √3.
    set_constant_output(objective.classifier, [log(0.8), log(0.2)])
    assert objective(LOGITS, FIRST, **INPUTS).item() == pytest.approx(log(1 + 3**0.5) - log(0.8))


def test_hand_worked_lmh():
    objective = create_objective("lmh")
    set_constant_output(objective.power, [log(exp(2) - 1)])  # Softplus makes this 2.
    objective.floor.data.fill_(log(0.2 / 0.8))  # The prior's odds become 1 to 0.4; squared, 25 to 4.
    entropy = -(25 / 29 * log(25 / 29) + 4 / 29 * log(4 / 29))
    # The model's own odds are 1/2 and 3/2, so together they are 25/8 and 6/25.
    expected = -log(25 / 33) - log(25 / 31) + 0.36 * entropy
    assert objective(LOGITS, FIRST, **INPUTS).item() == pytest.approx(expected)


@pytest.mark.parametrize("name", ["ce", *REWEIGHTING])
def test_gamma_zero_is_cross_entropy(name):
    logits, labels, inputs = make_random_case()
    objective = create_objective(name, gamma=0, answers=5)
    for targets in (labels, inputs["prior"]):
        expected, loss = F.cross_entropy(logits, targets), objective(logits, targets, **inputs)
        own = F.cross_entropy(objective.branch(inputs["question"]), targets) if name == "lpf" else 0
        torch.testing.assert_close(loss - own, expected)
        torch.testing.assert_close(compute_gradient(loss, logits), compute_gradient(expected, logits))


@pytest.mark.parametrize("name", NAMES)
def test_where_gradients_flow(name):
    logits, labels, inputs = make_random_case()
    objective = create_objective(name, answers=5)
    loss = objective(logits, labels, **inputs)
    assert compute_gradient(loss, logits).any()
    assert not compute_gradient(loss, inputs["question"]).any()
    assert compute_gradient(loss, inputs["joint"]).any() == (name == "lmh")
    assert all(compute_gradient(loss, weights).any() for weights in objective.parameters())


def test_the_lpf_branch_has_three_layers_and_learns_from_its_own_loss_alone():
    logits, labels, inputs = make_random_case()
    objective = create_objective("lpf", answers=5)
    loss, own = (
        objective(logits, labels, **inputs),
        F.cross_entropy(objective.branch(inputs["question"]), labels),
    )
    assert sum(isinstance(layer, torch.nn.Linear) for layer in objective.branch) == 3
    for weights in objective.parameters():
        torch.testing.assert_close(compute_gradient(loss, weights), compute_gradient(own, weights))


def test_no_gradient_passes_through_the_focal_weight():
    logits = LOGITS.clone().requires_grad_()
    actual = compute_gradient(create_objective("focal")(logits, FIRST), logits)
    torch.testing.assert_close(actual, 0.75**2 * torch.tensor([[-0.75, 0.75]]))


@pytest.mark.parametrize("gamma", [0, 0.5, 1, 5])
@pytest.mark.parametrize("name", NAMES)
def test_all_is_finite_at_alpha_one(name, gamma):
    logits = torch.tensor([[1e4, -1e4]] * 2, requires_grad=True)
    objective = create_objective(name, gamma)
    if name in ("lpf", "rubi"):
        set_constant_output(objective.branch[-1], [1e4, -1e4])
    inputs = {"question": torch.ones(2, 3), "joint": torch.ones(2, 4), "prior": torch.eye(2)[[0, 0]]}
    loss = objective(logits, torch.tensor([0, 1]), **inputs)
    assert loss.isfinite()
    assert all(
        compute_gradient(loss, tensor).isfinite().all() for tensor in (logits, *objective.parameters())
    )


@pytest.mark.parametrize("name", NAMES)
@settings(derandomize=True, max_examples=10, deadline=None)
@given(seed=st.integers(0, 1000), scale=st.floats(0.1, 3))
def test_label_forms_and_precisions_agree(name, seed, scale):
    logits, labels, inputs = make_random_case(seed, scale)
    objective = create_objective(name, answers=5)
    expected = objective(logits, labels, **inputs)
    torch.testing.assert_close(objective(logits, 0.3 * F.one_hot(labels, 5), **inputs), expected)
    assert objective(logits, torch.zeros(6, 5), **inputs) == 0
    for dtype in (torch.bfloat16, torch.float16):
        with torch.autocast("cpu", dtype):
            loss = objective(logits.to(dtype), labels, **{k: v.to(dtype) for k, v in inputs.items()})
        torch.testing.assert_close(loss, expected, rtol=0.03, atol=0.01)
        assert compute_gradient(loss, logits).isfinite().all()


def test_errors_name_the_cause():
    with pytest.raises(ConfigError, match="needs joint and prior"):
        create_objective("lmh")(LOGITS, FIRST)
    with pytest.raises(ConfigError, match="one of: ce, lpf"):
        create_objective("bce")
    with pytest.raises(ConfigError, match="0 or more"):
        create_objective("lpf", gamma=-1)
