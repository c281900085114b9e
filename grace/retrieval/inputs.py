"""Questions, programs and graphs as batches for the reasoning network."""

from collections.abc import Callable, Sequence

import numpy as np
import torch
from scipy import sparse

from grace.graphs.graphset import GraphSet
from grace.retrieval.network import MODULES, AnswerFeatures, ProgramBatch
from grace.retrieval.parser import MAX_STEPS, Program


class ProgramInputs:
    """The programs and graphs of R questions. `embed` maps texts into the graphs' space."""

    def __init__(
        self,
        questions: Sequence[str],
        programs: Sequence[Program],
        graphs: GraphSet,
        embed: Callable[[Sequence[str]], np.ndarray],
    ) -> None:
        self.graphs = graphs
        self.sizes = graphs.layout.sizes[graphs.layout.of_record]
        self._steps = np.full((len(programs), MAX_STEPS, 3), -1, np.int32)  # module, argument, target
        texts: dict[str, int] = {}
        for row, program in enumerate(programs):
            self._steps[row, : len(program)] = [
                (MODULES.index(module), *(texts.setdefault(text, len(texts)) for text in words))
                for module, *words in program
            ]
        self._texts = embed(list(texts))
        self._questions = embed(questions)

    def get_batch(self, rows: np.ndarray, device: torch.device) -> ProgramBatch:
        """Returns the questions at the indexes `rows` as tensors on `device`."""
        steps = self._steps[rows]
        modules, arguments, targets = steps[:, : (steps[..., 0] >= 0).sum(1).max()].transpose(2, 0, 1)
        arrays = (
            *self.graphs.get_padded(self.graphs.layout.of_record[rows]),
            modules,
            self._texts[arguments],
            self._texts[targets],
            self._questions[rows],
        )
        return ProgramBatch(*(torch.from_numpy(array).to(device) for array in arrays))


class AnswerFeatureInputs:
    """`descriptions` is [R, d], `mentions` an [R, A] for each source, and `concept_answers` [concepts]."""

    def __init__(
        self,
        graphs: GraphSet,
        descriptions: np.ndarray,
        mentions: Sequence[sparse.csr_array],
        concept_answers: np.ndarray,
    ) -> None:
        self._layout = graphs.layout
        self._descriptions = descriptions
        self._answer_count = mentions[0].shape[1]
        self._mentions = sparse.hstack(mentions, format="csr")
        self._concept_answers = concept_answers

    def get_batch(self, rows: np.ndarray, device: torch.device) -> AnswerFeatures:
        """Returns the questions at the indexes `rows` as tensors on `device`."""
        nodes, mask = self._layout.get_padded(self._layout.of_record[rows])
        concepts = np.where(mask, self._layout.concept[nodes], -1)
        cells = self._mentions[rows].tocoo()
        source, answer = np.divmod(cells.col, self._answer_count)
        arrays = (
            self._descriptions[rows],
            (concepts[:, :, None] == concepts[:, None]).sum(axis=-1),
            np.where(mask, self._concept_answers[concepts], self._answer_count),
            np.stack([cells.row, answer, source]).astype(np.int64),
            cells.data,
        )
        return AnswerFeatures(*(torch.from_numpy(array).to(device) for array in arrays))
