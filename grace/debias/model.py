"""A classic VQA model: a GRU over the question, a fusion with the objects, and a classifier over answers."""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence

from grace.compute.training import use_seed
from grace.core.config.vqa import VqaConfig
from grace.debias.fusions import BAN, SMRL, UpDn
from grace.debias.inputs import GEOMETRY_DIM, VqaBatch
from grace.debias.priors import TYPE_WORDS


@dataclass(frozen=True)
class VqaOutput:
    """A model's answer logits, and the intermediate values that objectives read."""

    logits: Tensor  # [B, A]
    question: Tensor  # [B, question_dim]: its learned vector, then those of its opening words
    joint: Tensor  # [B, H]
    attention: Tensor  # [B, n]


class VqaModel(nn.Module):
    """The opening words, which set the type, have a skip connection to the classifier and objective.

    LPF gives yes/no questions little weight, and a small GRU then fails to learn their types.
    """

    def __init__(
        self,
        fusion: nn.Module,
        *,
        text_dim: int,
        feature_dim: int,
        word_dim: int,
        hidden_dim: int,
        answers: int,
        dropout: float,
    ) -> None:
        super().__init__()
        self.answers, self.question_dim = answers, hidden_dim + TYPE_WORDS * text_dim
        self.words = nn.Linear(text_dim, word_dim)
        self.gru = nn.GRU(word_dim, hidden_dim, batch_first=True)
        self.opening = nn.Linear(TYPE_WORDS * text_dim, hidden_dim)
        self.objects = nn.Linear(text_dim + GEOMETRY_DIM + feature_dim, hidden_dim)
        self.question_norm, self.object_norm, self.joint_norm = (nn.LayerNorm(hidden_dim) for _ in range(3))
        self.fusion = fusion
        self.classifier = nn.Sequential(
            nn.Linear(hidden_dim, 2 * hidden_dim),
            nn.ReLU(),
            nn.Dropout(dropout),
            nn.Linear(2 * hidden_dim, answers),
        )

    def forward(self, batch: VqaBatch) -> VqaOutput:
        packed = pack_padded_sequence(batch.words, batch.lengths, batch_first=True, enforce_sorted=False)
        steps = self.words(packed.data)
        # Under any autocast cuDNN runs a GRU in float16, whose small gradients vanish without loss scaling.
        with torch.autocast("cuda", enabled=False):
            states, last = self.gru(packed._replace(data=steps.float() if steps.is_cuda else steps))
        words = pad_packed_sequence(states, batch_first=True)[0]
        missing = max(TYPE_WORDS - words.shape[1], 0)
        opening = F.pad(batch.words[:, :TYPE_WORDS], (0, 0, 0, missing)).flatten(1)
        question = self.question_norm(last[0] + self.opening(opening))
        objects = self.object_norm(self.objects(batch.objects))
        joint, attention = self.fusion(question, words, batch.word_mask, objects, batch.mask)
        joint = self.joint_norm(joint) + question
        return VqaOutput(self.classifier(joint), torch.cat([question, opening], dim=1), joint, attention)


def create_vqa_model(
    config: VqaConfig, *, text_dim: int, feature_dim: int, answers: int, seed: int
) -> VqaModel:
    """Creates an untrained model on the CPU, in evaluation mode.

    Args:
        config: The architecture.
        text_dim: The width of a word or label vector.
        feature_dim: The width of a region feature, or 0.
        answers: The number of answers.
        seed: Seeds the weights.

    Returns:
        The model.
    """
    width = config.hidden_dim
    fusions = {"updn": UpDn, "ban": lambda width: BAN(width, config.glimpses), "smrl": SMRL}
    with use_seed(seed):
        return VqaModel(
            fusions[config.model](width),
            text_dim=text_dim,
            feature_dim=feature_dim,
            word_dim=config.word_dim,
            hidden_dim=width,
            answers=answers,
            dropout=config.dropout,
        ).eval()
