"""The models that a retriever applies to records first: a captioner, or Prophet's VQA model."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from grace.core.config import Config
from grace.core.errors import InputError
from grace.core.files import hash_values
from grace.core.records import Record
from grace.graphs.featurizer import Featurizer
from grace.graphs.split import Split
from grace.retrieval.leakage import LeakageFilter
from grace.text.concepts import truncate_text
from grace.text.embeddings import l2_normalize
from grace.text.templates import Template

if TYPE_CHECKING:
    from grace.debias.trained_vqa import TrainedVqa


class RecordView:
    """Leaves records as they are. A subclass changes their captions, contexts, hints or search vectors."""

    def __init__(self, featurizer: Featurizer, config: Config) -> None:
        self.featurizer = featurizer
        self.config = config

    @staticmethod
    def get_dependencies(config: Config) -> dict[str, Any]:
        """Returns what the view's output depends on, besides the `retrieval` settings."""
        return {}

    def fit(self, pool: Split, test: Split | None) -> Split:
        """Trains on `pool`, without its copies of the questions `test`, and returns it transformed."""
        return self.transform(pool)

    def transform(self, split: Split) -> Split:
        """Returns `split` as the retriever and its prompts see it."""
        return split

    def save(self, directory: Path) -> list[str]:
        """Writes what `fit` trained, and returns the file names."""
        return []

    def load(self, directory: Path) -> None:
        """Reads what `save` wrote."""


class DescriptionView(RecordView):
    """Captions the photos that `build-graphs` only embedded."""

    def transform(self, split: Split) -> Split:
        records, contexts = self.featurizer.describe_photos(split.records, split.contexts)
        return replace(split, records=records, contexts=contexts)


class PromptCapView(RecordView):
    """PromptCap (Hu et al. 2023): captions each photo with its question in view."""

    @staticmethod
    def get_dependencies(config: Config) -> dict[str, Any]:
        return {"template": hash_values(Template(config.perception.caption_template).source)}

    def transform(self, split: Split) -> Split:
        blank = [replace(r, caption=None, objects=r.objects or ()) if r.image else r for r in split.records]
        records = self.featurizer.perceive(
            blank, describe=True, question_aware=True, image_encoders=()
        ).records
        contexts = [
            truncate_text(record.caption, self.config.context.max_tokens) if record.caption else context
            for record, context in zip(records, split.contexts, strict=True)
        ]
        return replace(split, records=records, contexts=contexts)


class ProphetView(DescriptionView):
    """Prophet (Shao et al. 2023): a VQA model's fused features to search by, and its answers as hints."""

    _model: "TrainedVqa"

    @staticmethod
    def get_dependencies(config: Config) -> dict[str, Any]:
        return {"vqa": config.vqa.model_dump()}

    def fit(self, pool: Split, test: Split | None) -> Split:
        """A pool row's hint comes from a model that was trained without its photo."""
        pool = super().transform(pool)
        copies = LeakageFilter(pool).find_repeated_rows(test) if test else set()
        records = [record for row, record in enumerate(pool.records) if row not in copies]
        if not records:
            raise InputError(
                "Every pool row is also a test question, so Prophet's model would know the answers. "
                "Give a --test file of other questions, or use another --retriever."
            )
        self._model = self._train_model(records)
        hints: dict[str, str] = {}
        folds = self._assign_folds(pool)
        for fold in np.unique(folds) if folds.any() else ():
            model = self._train_model(pool.take(np.flatnonzero(folds != fold)).records)
            hints |= self._apply_model(model, pool.take(np.flatnonzero(folds == fold))).hints
        return replace(self._apply_model(self._model, pool), hints=hints)

    def transform(self, split: Split) -> Split:
        return self._apply_model(self._model, super().transform(split))

    def save(self, directory: Path) -> list[str]:
        return self._model.save(directory)

    def load(self, directory: Path) -> None:
        from grace.debias.trained_vqa import TrainedVqa

        self._model = TrainedVqa.load(directory, self.featurizer.encoder, self.config.device)

    def _train_model(self, records: Sequence[Record]) -> "TrainedVqa":
        from grace.debias.trained_vqa import fit_vqa

        config, featurizer = self.config, self.featurizer
        return fit_vqa(
            records, config.vqa, featurizer.encoder, featurizer.cache, device=config.device, seed=config.seed
        )

    def _apply_model(self, model: "TrainedVqa", split: Split) -> Split:
        predictions = model.predict(split.records, top=self.config.retrieval.prophet.candidates)
        hints = {
            record.id: ", ".join(
                f"{item['answer']} ({item['probability']:.2f})" for item in model.candidates(predictions, row)
            )
            for row, record in enumerate(split.records)
        }
        return replace(split, vectors=l2_normalize(predictions.joint), hints=hints)

    def _assign_folds(self, pool: Split) -> np.ndarray:
        hashes = {r.image_id: photo for r, photo in zip(pool.records, pool.photos, strict=True) if photo}
        photos = [hash_values(self.config.seed, hashes.get(r.image_id, r.image_id)) for r in pool.records]
        return np.unique(photos, return_inverse=True)[1] % self.config.retrieval.prophet.folds
