"""What each question's photo may show, as concepts that the entities of facts are compared with."""

import numpy as np
from scipy.special import log_softmax

from grace.graphs.featurizer import Featurizer
from grace.graphs.scenes import PLACEHOLDERS
from grace.knowledge.matching import PhotoConcepts
from grace.retrieval.retriever import QueryBatch

_TAG_SHARPNESS = 100.0  # The inverse temperature of CLIP-like models.
_TAG_COUNT = 48  # Less likely tags give next to no support.
_LABEL_LOG_PROB = -1.0  # Of a label from a caption or a detector, which names several things in a photo.


def list_photo_concepts(batch: QueryBatch, featurizer: Featurizer) -> list[PhotoConcepts]:
    """Returns each photo's likeliest tags and, if it has a caption or objects, its graph's labels."""
    evidence, split = batch.evidence, batch.evidence.split
    tags, margins = featurizer.compute_tag_margins(split.images)
    layout, rows = split.graphs.layout, []
    for query, (record, has_image) in enumerate(zip(split.records, split.has_image, strict=True)):
        log_probs: dict[str, float] = {}
        if tags and has_image:
            scores = log_softmax(_TAG_SHARPNESS * margins[query])
            log_probs = {tags[i]: scores[i] for i in np.argsort(-scores, kind="stable")[:_TAG_COUNT]}
        if record.caption or record.objects:
            labels = (
                layout.concepts[i] for i in layout.concept[layout.get_node_slice(layout.of_record[query])]
            )
            for label in (label for label in labels if label not in PLACEHOLDERS):
                log_probs[label] = max(log_probs.get(label, -np.inf), _LABEL_LOG_PROB)
        rows.append(log_probs)
    indexes = {name: index for index, name in enumerate({name: 0 for row in rows for name in row})}
    vectors = evidence.encoder.encode(list(map(evidence.rewrite, indexes)), "Embedding concepts")
    return [
        PhotoConcepts(vectors[[indexes[name] for name in row]], np.array(list(row.values()), np.float32))
        for row in rows
    ]
