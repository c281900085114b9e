"""The graph model's inputs: x and k of Eq. 1, and each node's group."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from grace.compute.disk_rows import DiskRows
from grace.compute.tensors import hash_arrays
from grace.core.config.graphs import GraphConfig
from grace.core.files import hash_file, hash_values
from grace.graphs.blinding import compute_group_directions, neutralize_attributes
from grace.graphs.layout import NodeLayout
from grace.graphs.regions import Regions
from grace.graphs.scenes import IMAGE, PLACEHOLDERS, REGION
from grace.graphs.space import FeatureSpace
from grace.knowledge.base import KnowledgeBase
from grace.text.embeddings import TextEncoder, l2_normalize
from grace.text.groups import Lexicon

# How much each part adds to a node's label vector, which has length 1.
_ATTRIBUTE_WEIGHT, _BOX_WEIGHT, _REGION_WEIGHT = 0.5, 0.3, 0.5


class GraphBatch(NamedTuple):
    """Axes: B graphs, n nodes with padding, P real nodes, K knowledge items, G groups with "other" last."""

    x: Tensor  # [B, n, dim] unit vectors
    mask: Tensor  # [B, n]
    real: Tensor  # [P] where the flattened mask is true. Indexing by a mask would wait for the device.
    knowledge: Tensor  # [P, K, dim], best first, in the order of x[mask]
    knowledge_mask: Tensor  # [P, K]
    groups: Tensor  # [B, n, G] one-hot; zero on padding. It stays on the host, which draws L_S's samples.
    boxes: Tensor  # [B, n, 4], NaN where there is none


@dataclass(frozen=True)
class GraphInputs:
    """Tables by concept, from which each batch is gathered. Axes as in `NodeLayout`; F facts."""

    layout: NodeLayout
    space: FeatureSpace
    concept_vectors: np.ndarray  # [V, dim]
    attribute_vectors: np.ndarray
    node_attributes: np.ndarray  # [N] index into `attribute_vectors`
    regions: DiskRows
    facts: list[str]  # [F] the knowledge items that some concept reads
    fact_vectors: np.ndarray  # [F + 1, dim]; the last row, which -1 selects, is zero
    concept_facts: np.ndarray  # [V, K] index into `facts`, or -1
    group_names: tuple[str, ...]
    concept_groups: np.ndarray  # [V] index into `group_names`, or their number for "other"

    @cached_property
    def _image_concept(self) -> int:
        return self.layout.concepts.index(IMAGE) if IMAGE in self.layout.concepts else -1

    def fingerprint(self) -> str:
        """A hash of all that training reads."""
        parts = [*vars(self.layout).values(), *vars(self.space).values(), *vars(self).values()]
        arrays = (part for part in parts if isinstance(part, np.ndarray))
        return hash_values(hash_arrays(*arrays), hash_file(self.regions.path))

    def gather_batch(self, graphs: np.ndarray, device: torch.device) -> GraphBatch:
        """Gathers the graphs at the indices `graphs` into padded tensors on `device`."""
        layout = self.layout
        nodes, mask = layout.get_padded(graphs)
        concept, boxes = layout.concept[nodes], layout.boxes[nodes]
        x = (
            self.concept_vectors[concept]
            + _ATTRIBUTE_WEIGHT * self.attribute_vectors[self.node_attributes[nodes]]
        )
        x += _BOX_WEIGHT * self.space.project_boxes(boxes)
        if (has_features := layout.region[nodes] >= 0).any():
            is_image = concept[has_features] == self._image_concept
            x[has_features] += _REGION_WEIGHT * self.space.center_regions(
                self.regions[layout.region[nodes][has_features]], is_image
            )
        facts = self.concept_facts[concept[mask]]
        groups = np.eye(len(self.group_names) + 1, dtype=np.float32)[self.concept_groups[concept]]

        def to_tensor(array: np.ndarray) -> Tensor:
            return torch.from_numpy(array).to(device, non_blocking=True)

        return GraphBatch(
            x=to_tensor(l2_normalize(x) * mask[..., None]),
            mask=to_tensor(mask),
            real=to_tensor(np.flatnonzero(mask)),
            knowledge=to_tensor(self.fact_vectors[facts]),
            knowledge_mask=to_tensor(facts >= 0),
            groups=torch.from_numpy(groups * mask[..., None]),
            boxes=to_tensor(boxes),
        )


@dataclass(frozen=True)
class GraphInputBuilder:
    """Looks up the embedding, knowledge and group of each distinct concept, once."""

    encoder: TextEncoder
    space: FeatureSpace
    knowledge: KnowledgeBase
    lexicon: Lexicon
    min_similarity: float

    @classmethod
    def fit(
        cls,
        layout: NodeLayout,
        regions: Regions,
        encoder: TextEncoder,
        knowledge: KnowledgeBase,
        lexicon: Lexicon,
        config: GraphConfig,
    ) -> Self:
        """Creates a builder whose feature space is fitted to the pool.

        Args:
            layout: The pool's nodes.
            regions: The pool's visual features.
            encoder: Embeds labels and attributes.
            knowledge: The facts that nodes read.
            lexicon: Defines the groups.
            config: Gives the blinding and the knowledge threshold.

        Returns:
            The builder.
        """
        blinding = config.active_blinding
        space = FeatureSpace.fit(
            encoder.encode(layout.named_concepts, "Embedding concepts"),
            regions.total,
            len(regions.rows) - regions.image_count,
            image_centre=regions.compute_image_centre(),
            group_directions=compute_group_directions(lexicon, encoder, blinding.directions),
            neutral_terms=np.array(blinding.neutral_terms),
        )
        return cls(encoder, space, knowledge, lexicon, config.min_knowledge_similarity)

    def embed(self, texts: Sequence[str], label: str) -> np.ndarray:
        """Texts as unit vectors of the graph's space."""
        return self.space.project_text(self.encoder.encode(texts, label))

    def __call__(self, layout: NodeLayout, regions: Regions) -> GraphInputs:
        """Returns the model inputs for the result of `build_node_layout`."""
        labels, attributes, node_attributes = layout.concepts, layout.attributes, layout.attribute
        if self.space.neutral_terms:
            labels = [self.lexicon.neutralise_text(label) for label in labels]
            attributes, node_attributes = neutralize_attributes(layout, self.lexicon)
        embedded = self.encoder.encode(labels, "Embedding concepts")
        is_named = np.array([concept not in PLACEHOLDERS for concept in layout.concepts])
        concept_vectors = self.space.project_text(embedded)
        concept_vectors[[concept in (REGION, IMAGE) for concept in layout.concepts]] = (
            0  # These have only features.
        )
        attribute_vectors = self.embed(attributes, "Embedding attributes")
        attribute_vectors[0] = 0

        ids, similarities = self.knowledge.search(
            self.space.remove_group_directions(embedded), self.knowledge.config.items_per_node
        )
        is_relevant = (ids >= 0) & (similarities >= self.min_similarity) & is_named[:, None]
        used = np.unique(ids[is_relevant])
        fact_vectors = np.zeros((len(used) + 1, self.space.dim), np.float32)
        if len(used):
            fact_vectors[:-1] = self.space.project_text(self.knowledge.get_vectors(used))
        other = len(self.lexicon.names)
        return GraphInputs(
            layout=layout,
            space=self.space,
            concept_vectors=concept_vectors,
            attribute_vectors=attribute_vectors,
            node_attributes=node_attributes,
            regions=regions.rows,
            facts=[self.knowledge.texts[i] for i in used],
            fact_vectors=fact_vectors,
            concept_facts=np.where(is_relevant, np.searchsorted(used, ids), -1),
            group_names=self.lexicon.names,
            concept_groups=np.where(
                is_named, self.lexicon.assign_group_indices(layout.concepts, self.encoder), other
            ),
        )
