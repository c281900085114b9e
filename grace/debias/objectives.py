"""Training objectives behind one interface. Equation numbers are those of LPF (Liang et al. 2021).

B is the batch and A the number of answers. An objective owns every weight that is needed only in training:
give its parameters to the optimiser, and drop it afterwards. Losses are float32, also under autocast.
"""

import copy
import inspect
import math
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from grace.core.config.objectives import OBJECTIVES
from grace.core.errors import ConfigError
from grace.debias.targets import normalize_targets


def _compute_log_likelihoods(logits: Tensor, targets: Tensor) -> Tensor:
    """Each sample's expected log-probability of a target answer: [B]. Eq. 1 is minus its mean."""
    return (targets * logits.float().log_softmax(dim=-1)).sum(dim=-1)


def _compute_reweighted_loss(logits: Tensor, targets: Tensor, bias: Tensor, gamma: float) -> Tensor:
    """Eq. 3-5, where `bias` holds α for every answer. With soft labels, it is their expectation of Eq. 5."""
    beta = (1 - bias.detach().float()).clamp(min=0) ** gamma
    return -_compute_log_likelihoods(logits, beta * targets).mean()


def _create_question_branch(question_dim: int, hidden_dim: int, answers: int) -> nn.Sequential:
    return nn.Sequential(
        nn.Linear(question_dim, hidden_dim),
        nn.ReLU(),
        nn.Linear(hidden_dim, hidden_dim),
        nn.ReLU(),
        nn.Linear(hidden_dim, answers),
    )


class Objective(nn.Module):
    """A scalar loss of a model's answer logits. `needs` names the other inputs that it reads."""

    needs: tuple[str, ...] = ()

    def forward(
        self,
        logits: Tensor,
        targets: Tensor,
        *,
        question: Tensor | None = None,
        joint: Tensor | None = None,
        prior: Tensor | None = None,
    ) -> Tensor:
        """The loss of `logits` [B, A] against hard labels [B] or soft scores [B, A].

        `question` is the question encoder's output [B, question_dim], `joint` the fused feature
        [B, joint_dim], and `prior` the answer distribution of each question's type [B, A].
        A sample whose soft scores are all zero contributes no loss.
        """
        inputs: dict[str, Any] = {"question": question, "joint": joint, "prior": prior}
        if missing := [name for name in self.needs if inputs[name] is None]:
            raise ConfigError(f"The {type(self).__name__} objective also needs {' and '.join(missing)}.")
        return self._loss(
            logits, normalize_targets(targets, logits.shape[-1]), *(inputs[n] for n in self.needs)
        )

    def _loss(self, logits: Tensor, targets: Tensor, *inputs: Tensor) -> Tensor:
        raise NotImplementedError


class CrossEntropy(Objective):
    """Eq. 1."""

    def _loss(self, logits: Tensor, targets: Tensor, *inputs: Tensor) -> Tensor:
        return -_compute_log_likelihoods(logits, targets).mean()


class LPF(Objective):
    """Eq. 6: a sample weighs less the better a question-only branch answers it.

    The branch's loss does not reach the question encoder, and the main loss does not reach the branch.
    """

    needs = ("question",)

    def __init__(self, question_dim: int, answers: int, gamma: float, hidden_dim: int = 512) -> None:
        super().__init__()
        self.gamma = gamma
        self.branch = _create_question_branch(question_dim, hidden_dim, answers)

    def _loss(self, logits: Tensor, targets: Tensor, *inputs: Tensor) -> Tensor:
        (question,) = inputs
        question_logits = self.branch(question.detach()).float()
        main = _compute_reweighted_loss(logits, targets, question_logits.softmax(dim=-1), self.gamma)
        return main - _compute_log_likelihoods(question_logits, targets).mean()


class Focal(Objective):
    """Eq. 5 with α from the model's own output."""

    def __init__(self, gamma: float) -> None:
        super().__init__()
        self.gamma = gamma

    def _loss(self, logits: Tensor, targets: Tensor, *inputs: Tensor) -> Tensor:
        return _compute_reweighted_loss(logits, targets, logits.float().softmax(dim=-1), self.gamma)


class Precomputed(Objective):
    """Eq. 5 with α from the training answers of the question's type."""

    needs = ("prior",)

    def __init__(self, gamma: float) -> None:
        super().__init__()
        self.gamma = gamma

    def _loss(self, logits: Tensor, targets: Tensor, *inputs: Tensor) -> Tensor:
        (prior,) = inputs
        return _compute_reweighted_loss(logits, targets, prior, self.gamma)


class RUBi(Objective):
    """Cadene et al. 2019: a question-only branch masks the logits, and has a classifier of its own.

    Both losses train the branch, and neither reaches the question encoder through it.
    """

    needs = ("question",)

    def __init__(self, question_dim: int, answers: int, hidden_dim: int = 512) -> None:
        super().__init__()
        self.branch = _create_question_branch(question_dim, hidden_dim, answers)
        self.classifier = nn.Linear(answers, answers)

    def _loss(self, logits: Tensor, targets: Tensor, *inputs: Tensor) -> Tensor:
        (question,) = inputs
        question_logits = self.branch(question.detach())
        masked = logits.float() * question_logits.float().sigmoid()
        return -(
            _compute_log_likelihoods(masked, targets)
            + _compute_log_likelihoods(self.classifier(question_logits), targets)
        ).mean()


class LMH(Objective):
    """Learned-Mixin +H (Clark et al. 2019): a product of experts with the prior, raised to a learned power.

    Each answer is a binary choice, as in their VQA model. Under a softmax, the entropy penalty sharpens the
    prior until the model need not rule out any answer, and it is then useless without the prior.
    """

    needs = ("joint", "prior")

    def __init__(self, joint_dim: int, entropy_weight: float = 0.36) -> None:
        super().__init__()
        self.entropy_weight = entropy_weight
        self.power = nn.Linear(joint_dim, 1)
        self.floor = nn.Parameter(torch.tensor(-1.0))

    def _loss(self, logits: Tensor, targets: Tensor, *inputs: Tensor) -> Tensor:
        joint, prior = inputs
        prior, floor = prior.float(), self.floor.sigmoid()
        bias = F.softplus(self.power(joint).float()) * ((prior + floor).log() - (1 - prior + floor).log())
        # Less log A, an untrained model's logits give each answer about its fair chance.
        fused = logits.float() - math.log(logits.shape[-1]) + bias
        loss = F.binary_cross_entropy_with_logits(fused, targets, reduction="none").sum(dim=-1)
        entropy = (F.softplus(bias) - bias * bias.sigmoid()).mean(dim=-1)
        return ((loss + self.entropy_weight * entropy) * targets.sum(dim=-1)).mean()


def make_objective(
    name: str,
    *,
    question_dim: int,
    joint_dim: int,
    answers: int,
    gamma: float,
    hidden_dim: int = 512,
) -> Objective:
    """Creates a built-in or registered objective.

    Args:
        name: The objective's name.
        question_dim: The width of the `question` input.
        joint_dim: The width of the `joint` input.
        answers: The number of answers.
        gamma: The exponent γ of the reweighting objectives.
        hidden_dim: The width of a question-only branch.

    Returns:
        A new objective, on the CPU.

    Raises:
        ConfigError: `name` is unknown, `gamma` is negative, or the factory does not give an `Objective`.
    """
    if not gamma >= 0:
        raise ConfigError(f"gamma is {gamma}, but it must be 0 or more.")
    factory = OBJECTIVES.get(name)
    if isinstance(factory, Objective):
        return copy.deepcopy(factory)
    available = dict(  # noqa: C408
        question_dim=question_dim, joint_dim=joint_dim, answers=answers, gamma=gamma, hidden_dim=hidden_dim
    )
    signature = inspect.signature(factory)
    arguments = {key: value for key, value in available.items() if key in signature.parameters}
    try:
        signature.bind(**arguments)
    except TypeError as error:
        raise ConfigError(
            f"Cannot create the objective {name!r}: {error}. "
            f"Its factory may require only: {', '.join(available)}."
        ) from error
    objective = factory(**arguments)
    if not isinstance(objective, Objective):
        raise ConfigError(
            f"The factory of the objective {name!r} returned a {type(objective).__name__}. "
            "Return a subclass of grace.debias.objectives.Objective."
        )
    return objective
