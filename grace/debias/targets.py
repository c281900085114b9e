"""What a classifier over answers is trained towards."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
import torch.nn.functional as F
from scipy import sparse
from torch import Tensor

from grace.text.answers import compute_soft_scores, find_case_sensitive_answers


def build_answer_targets(
    answers: Sequence[Sequence[str]], max_answers: int
) -> tuple[list[str], sparse.csr_array]:
    """The `max_answers` most frequent answers, and each question's soft scores for them: [R, A]."""
    case_sensitive = find_case_sensitive_answers(answers)
    scores = [compute_soft_scores(references, case_sensitive) for references in answers]
    totals: Counter[str] = Counter()
    for row in scores:
        totals.update(row)
    vocabulary = {answer: i for i, (answer, _) in enumerate(totals.most_common(max_answers))}
    cells = [(r, vocabulary[a], s) for r, row in enumerate(scores) for a, s in row.items() if a in vocabulary]
    rows, columns, values = np.array(cells).reshape(-1, 3).T
    coordinates = (rows.astype(int), columns.astype(int))
    return list(vocabulary), sparse.csr_array(
        (values, coordinates), (len(scores), len(vocabulary)), np.float32
    )


def normalize_targets(targets: Tensor, answers: int) -> Tensor:
    """Hard labels [B] or soft scores [B, A] as float32 rows that sum to 1. Zero rows are unchanged."""
    if targets.dim() == 1:
        return F.one_hot(targets.long(), answers).float()
    return F.normalize(targets.float(), p=1, dim=-1)
