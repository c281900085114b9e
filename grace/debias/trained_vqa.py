"""A classic VQA model over records: training, prediction, saving and loading."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from grace.compute.device import choose_device
from grace.compute.tensors import hash_arrays
from grace.compute.training import History
from grace.compute.training_cache import load_trained, save_trained, train_or_load_cached
from grace.core.cache import Cache
from grace.core.config.objectives import get_objective_cache_key
from grace.core.config.vqa import VqaConfig
from grace.core.files import write_json
from grace.core.records import Record
from grace.debias.model import VqaModel, create_vqa_model
from grace.debias.record_inputs import Detected, build_vqa_inputs, get_feature_width
from grace.debias.targets import build_answer_targets
from grace.debias.train import Predictions, predict, train_vqa_model
from grace.text.answers import find_case_sensitive_answers, find_usual_spellings
from grace.text.embeddings import TextEncoder

_NAME = "vqa-model"


@dataclass(frozen=True)
class TrainedVqa:
    """A trained UpDn, BAN or S-MRL model with its answer vocabulary and text encoder."""

    model: VqaModel
    answers: list[str]  # The vocabulary, in the pool's most frequent spelling.
    feature_dim: int
    config: VqaConfig
    encoder: TextEncoder
    history: History

    def predict(
        self, records: Sequence[Record], *, detected: Detected | None = None, top: int = 10
    ) -> Predictions:
        """Runs the model on `records`.

        Args:
            records: The questions, with their captions, objects or feature files.
            detected: The detector's region features, by record index.
            top: The number of answers to return for each record.

        Returns:
            Each record's `top` answers as indices into `answers`, its fused feature and its attention.

        Raises:
            InputError: A feature file's width is not `feature_dim`.
        """
        inputs, _ = build_vqa_inputs(records, detected or {}, self.encoder, self.config, self.feature_dim)
        return predict(self.model, inputs, top)

    def candidates(self, predictions: Predictions, row: int) -> list[dict[str, Any]]:
        """Returns the answers of record `row`, most probable first, as `{"answer", "probability"}`."""
        pairs = zip(predictions.best[row].tolist(), predictions.probabilities[row].tolist(), strict=True)
        return [{"answer": self.answers[index], "probability": round(value, 4)} for index, value in pairs]

    def save(self, directory: Path) -> list[str]:
        """Writes the weights, loss history and vocabulary to `directory`, and returns the file names."""
        metadata = {
            "answers": self.answers,
            "feature_dim": self.feature_dim,
            "config": self.config.model_dump(),
        }
        write_json(directory / f"{_NAME}.json", metadata)
        return [*save_trained(directory, _NAME, self.model, self.history), f"{_NAME}.json"]

    @classmethod
    def load(cls, directory: Path, encoder: TextEncoder, device: str = "auto") -> Self:
        """Reads the model that `save` wrote to `directory`. `encoder` must be the one it was trained with."""
        metadata = json.loads((directory / f"{_NAME}.json").read_bytes())
        config = VqaConfig.model_validate(metadata["config"])
        answers, feature_dim = metadata["answers"], metadata["feature_dim"]
        model = create_vqa_model(
            config, text_dim=encoder.dim, feature_dim=feature_dim, answers=len(answers), seed=0
        ).to(choose_device(device))
        return cls(model, answers, feature_dim, config, encoder, load_trained(directory, _NAME, model))


def fit_vqa(
    records: Sequence[Record],
    config: VqaConfig,
    encoder: TextEncoder,
    cache: Cache,
    *,
    detected: Detected | None = None,
    device: str = "auto",
    seed: int = 0,
) -> TrainedVqa:
    """Trains a model on `records`, resumes an interrupted training, or loads the weights from `cache`.

    Args:
        records: The training questions, with answers.
        config: The architecture, objective and schedule.
        encoder: Embeds words and object labels.
        cache: Holds checkpoints and trained weights.
        detected: The detector's region features, by record index.
        device: The device to train on.
        seed: Seeds the weights and the batch order.

    Returns:
        The trained model.

    Raises:
        ConfigError: `config.loss` is not a known objective.
        ModelError: The training diverged.
    """
    objective_key = get_objective_cache_key(config.loss)
    references, questions = [r.answers or () for r in records], [r.question for r in records]
    vocabulary, targets = build_answer_targets(references, config.max_answers)
    feature_dim = get_feature_width(records, detected or {})
    inputs, inputs_hash = build_vqa_inputs(records, detected or {}, encoder, config, feature_dim)
    targets_hash = hash_arrays(targets.data, targets.indices, targets.indptr)
    model = create_vqa_model(
        config, text_dim=encoder.dim, feature_dim=feature_dim, answers=len(vocabulary), seed=seed
    ).to(choose_device(device))
    history = train_or_load_cached(
        _NAME,
        model,
        lambda path: train_vqa_model(model, inputs, questions, targets, config, seed=seed, checkpoint=path),
        [inputs_hash, targets_hash, config.model_dump(), seed, *objective_key],
        cache,
    )
    case_sensitive = find_case_sensitive_answers(references)
    spellings = find_usual_spellings((answer for row in references for answer in row), case_sensitive)
    return TrainedVqa(
        model, [spellings[answer] for answer in vocabulary], feature_dim, config, encoder, history
    )
