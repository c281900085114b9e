"""CSS, counterfactual samples (Chen et al. 2020), for any model that reads a padded set of vectors.

B samples each have n vectors of width d: objects, graph nodes or words. To mask one is to zero it.

    sample = build_counterfactual(lambda x: model(x).logits, features, mask, targets)
    logits = model(sample.features).logits
    loss = loss + objective(logits, sample.compute_targets(logits))
"""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from grace.debias.targets import normalize_targets


@dataclass(frozen=True)
class Counterfactual:
    """A batch with its critical vectors masked, and the answers reassigned to it."""

    features: Tensor  # [B, n, d], with the critical vectors zeroed.
    critical: Tensor  # [B, n]
    remaining: Tensor  # [B, A]: the true answers that the critical vectors alone do not bring.
    denied: Tensor  # [B, A]: the true answers that they do bring.

    def compute_targets(self, logits: Tensor) -> Tensor:
        """Soft targets [B, A] for the model's `logits` on `features`. A sample with nothing masked has none.

        Where no true answer remains, CSS's binary loss pushes the denied answers down. Under a softmax, the
        model's own distribution without them does so: its gradient is that of -log(1 - P(denied)).
        """
        others = logits.detach().float().masked_fill(self.denied, -torch.inf).softmax(dim=-1).nan_to_num()
        soft_targets = torch.where(self.remaining.any(dim=-1, keepdim=True), self.remaining, others)
        return soft_targets * (self.critical.any(dim=-1) & self.denied.any(dim=-1))[:, None]


def select_critical_set(contributions: Tensor, mask: Tensor, share: float) -> Tensor:
    """The fewest vectors in `mask` that together make `share` of the positive contributions: [B, n]."""
    values, order = (contributions.clamp(min=0) * mask).sort(dim=-1, descending=True, stable=True)
    chosen = (values.cumsum(dim=-1) - values < share * values.sum(dim=-1, keepdim=True)) & (values > 0)
    return torch.zeros_like(chosen).scatter(-1, order, chosen)


def build_counterfactual(
    answer: Callable[[Tensor], Tensor],
    features: Tensor,
    mask: Tensor,
    targets: Tensor,
    *,
    share: float = 0.65,
    top: int = 1,
) -> Counterfactual:
    """Masks the vectors that contribute most to the true answer, by gradient x input.

    No weight gets a gradient from this call.

    Args:
        answer: Maps features [B, n, d] to logits [B, A].
        features: The input vectors, [B, n, d].
        mask: [B, n], true for the vectors that may be masked.
        targets: Hard labels [B] or soft scores [B, A].
        share: The fraction of the positive contributions to mask.
        top: A true answer is denied if it is among this many best answers when the model sees, of the
            maskable vectors, only the critical ones.

    Returns:
        The masked features and the reassigned answers.
    """
    probe = features.detach().requires_grad_()
    logits = answer(probe).float()
    soft_targets = normalize_targets(targets, logits.shape[-1])
    (gradient,) = torch.autograd.grad((soft_targets * logits.log_softmax(dim=-1)).sum(), probe)
    with torch.no_grad():
        critical = select_critical_set((gradient * probe).float().sum(dim=-1), mask, share)
        best = answer(probe * (critical | ~mask)[..., None]).topk(min(top, soft_targets.shape[-1])).indices
        denied = torch.zeros_like(soft_targets, dtype=torch.bool).scatter(-1, best, True) & (soft_targets > 0)
    return Counterfactual(features * ~critical[..., None], critical, soft_targets * ~denied, denied)
