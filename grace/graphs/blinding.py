"""Removes group information from node inputs: by neutral terms, and by projecting out group directions.

L_S acts only on the group words that the pool has. These two also cover the words that it lacks.
"""

import numpy as np

from grace.graphs.layout import NodeLayout
from grace.text.embeddings import TextEncoder
from grace.text.groups import Lexicon


def compute_group_directions(lexicon: Lexicon, encoder: TextEncoder, max_count: int) -> np.ndarray:
    """Finds the principal axes along which the terms of one lexicon row differ.

    Args:
        lexicon: Gives rows of matching terms, such as man and woman.
        encoder: Embeds the terms.
        max_count: The maximum number of axes.

    Returns:
        Orthonormal rows, [at most `max_count`, encoder width].
    """
    rows = [*(row[:-1] for row in lexicon.words), *lexicon.hints]
    vectors = encoder.encode([term for row in rows for term in row]).astype(float)
    vectors = vectors.reshape(len(rows), len(lexicon.names), -1)
    differences = np.concatenate(vectors - vectors.mean(axis=1, keepdims=True))
    axes = np.linalg.svd(differences, full_matrices=False).Vh
    return axes[: min(max_count, np.linalg.matrix_rank(differences, tol=1e-4))].astype(np.float32)


def neutralize_attributes(layout: NodeLayout, lexicon: Lexicon) -> tuple[list[str], np.ndarray]:
    """The distinct attribute texts without group words, "" first, and each node's index into them.

    An attribute is read with its label, since a term may span both: "young" in "young man".
    """
    described = np.flatnonzero(layout.attribute)
    width = len(layout.concepts)
    pairs, of_node = np.unique(
        layout.attribute[described].astype(np.int64) * width + layout.concept[described], return_inverse=True
    )
    texts, of_pair = {"": 0}, []
    for attribute, concept in zip(*np.divmod(pairs, width), strict=True):
        label = layout.concepts[concept]
        phrase = " " + lexicon.neutralise_text(f"{layout.attributes[attribute]} {label}")
        text = phrase.removesuffix(" " + lexicon.neutralise_text(label)).strip()
        of_pair.append(texts.setdefault(text, len(texts)))
    index = np.zeros_like(layout.attribute)
    index[described] = np.array(of_pair, index.dtype)[of_node]
    return list(texts), index
