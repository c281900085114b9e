"""Trains a VQA model under an objective, and runs it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch
from scipy import sparse
from torch import Tensor, nn

from grace.compute.training import History, run_training_loop, use_seed
from grace.core.config.vqa import VqaConfig
from grace.core.errors import ModelError
from grace.core.progress import track_progress
from grace.debias.counterfactuals import Counterfactual, build_counterfactual
from grace.debias.inputs import VqaBatch, VqaInputs, to_device
from grace.debias.model import VqaModel, VqaOutput
from grace.debias.objectives import make_objective
from grace.debias.priors import TypePrior

_PREDICTION_BATCH_SIZE = 512  # Records answered at once.


def train_vqa_model(
    model: VqaModel,
    inputs: VqaInputs,
    questions: Sequence[str],
    targets: sparse.csr_array,
    config: VqaConfig,
    *,
    seed: int,
    checkpoint: Path,
) -> History:
    """Trains `model` in place. The objective's own weights are then discarded.

    Args:
        model: The model.
        inputs: The words and objects of R records.
        questions: Their question texts, from which the type prior is estimated.
        targets: Their soft scores, [R, A].
        config: The objective and the schedule.
        seed: Seeds the objective, the batch order and dropout.
        checkpoint: The file to write checkpoints to and resume from.

    Returns:
        Each loss at each step.

    Raises:
        ModelError: The training diverged.
    """
    device, width = next(model.parameters()).device, config.hidden_dim
    priors = TypePrior(questions, targets)
    type_words = np.array([len(name.split()) for name in priors.names])[priors.pool_types]
    with use_seed(seed, 0, 1):
        objective = make_objective(
            config.loss,
            question_dim=model.question_dim,
            joint_dim=width,
            answers=targets.shape[1],
            gamma=config.gamma,
            hidden_dim=config.branch_dim,
        ).to(device)

    def compute_losses(rows: np.ndarray) -> dict[str, Tensor]:
        batch, soft_targets = inputs.gather_batch(rows, device), to_device(targets[rows].toarray(), device)
        prior = to_device(priors.table[priors.pool_types[rows]], device)

        def compute_loss(output: VqaOutput, soft_targets: Tensor) -> Tensor:
            return objective(
                output.logits, soft_targets, question=output.question, joint=output.joint, prior=prior
            )

        real = compute_loss(model(batch), soft_targets)
        if not config.css:
            return {"total": real}
        masked, sample = _mask_critical_inputs(
            model, batch, soft_targets, to_device(type_words[rows], device)
        )
        output = model(masked)
        synthetic = compute_loss(output, sample.compute_targets(output.logits))
        return {"total": real + synthetic, "real": real, "counterfactual": synthetic}

    return run_training_loop(
        nn.ModuleList([model, objective]),
        compute_losses,
        sizes=inputs.sizes,
        config=config.training.fit_batch_size(len(questions), smallest_batch=16),
        seed=seed,
        checkpoint=checkpoint,
        name="VQA model",
    )


def _mask_critical_inputs(
    model: VqaModel, batch: VqaBatch, soft_targets: Tensor, type_words: Tensor
) -> tuple[VqaBatch, Counterfactual]:
    """CSS: at random, the batch without its critical objects or words. A question keeps its type's words."""
    part, mask = "objects", batch.mask
    if torch.rand(()) < 0.5:
        positions = torch.arange(batch.words.shape[1], device=mask.device)
        part, mask = "words", batch.word_mask & (positions >= type_words[:, None])

    def replace_part(vectors: Tensor) -> VqaBatch:
        return replace(batch, words=vectors) if part == "words" else replace(batch, objects=vectors)

    sample = build_counterfactual(
        lambda x: model(replace_part(x)).logits, getattr(batch, part), mask, soft_targets
    )
    return replace_part(sample.features), sample


@dataclass(frozen=True)
class Predictions:
    """For R records: the `top` likeliest answers, best first, with the fused feature and the attention."""

    best: np.ndarray  # [R, top] indices into the answer vocabulary
    probabilities: np.ndarray  # [R, top]
    joint: np.ndarray  # [R, H] the fused feature
    attention: np.ndarray  # [R, n] over the record's objects, padded with zeros


@torch.inference_mode()
def predict(model: VqaModel, inputs: VqaInputs, top: int) -> Predictions:
    """Runs `model` in float32, so that a record's answer does not depend on its batch.

    Args:
        model: A trained model.
        inputs: The records' words and objects.
        top: The number of answers for each record.

    Returns:
        The predictions, in record order.

    Raises:
        ModelError: The model has diverged.
    """
    device, count = next(model.parameters()).device, len(inputs.sizes)
    top = min(top, model.answers)
    result = Predictions(
        np.zeros((count, top), np.int64),
        *(
            np.zeros((count, n), np.float32)
            for n in (top, model.gru.hidden_size, inputs.sizes.max(initial=0))
        ),
    )
    order = np.argsort(inputs.sizes, kind="stable")
    for start in track_progress(range(0, count, _PREDICTION_BATCH_SIZE), label="Answering", unit="batch"):
        rows = order[start : start + _PREDICTION_BATCH_SIZE]
        output = model(inputs.gather_batch(rows, device))
        if not output.logits.isfinite().all():
            raise ModelError("The VQA model has diverged. Lower vqa.training.learning_rate.")
        probabilities, best = output.logits.softmax(dim=-1).topk(top)
        result.best[rows], result.probabilities[rows] = best.cpu().numpy(), probabilities.cpu().numpy()
        result.joint[rows] = output.joint.cpu().numpy()
        result.attention[rows, : output.attention.shape[1]] = output.attention.cpu().numpy()
    return result
