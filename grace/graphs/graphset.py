"""The context graphs of a set of records: made by a trained model, stored, and read one at a time."""

import json
from dataclasses import dataclass, fields, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from grace.compute.disk_rows import DiskRows
from grace.compute.tensors import load_arrays, save_arrays
from grace.core.errors import ModelError
from grace.core.files import write_json
from grace.graphs.layout import NodeLayout, iter_index_batches

if TYPE_CHECKING:
    import networkx as nx


def get_nodes_path(directory: Path, name: str) -> Path:
    """Returns the path of the node features of the graph set `name`."""
    return directory / f"{name}.f16"


@dataclass(frozen=True)
class GraphSet:
    """Axes as in `NodeLayout`; K knowledge items. E is not kept: the model gives it again from x̂."""

    layout: NodeLayout
    nodes: DiskRows  # x̂ [N, dim]
    connectivity: np.ndarray  # each graph's M, flattened, one after another; float16
    knowledge_attention: np.ndarray  # [N, K] float16
    facts: list[str]
    concept_facts: np.ndarray  # [V, K] index into `facts`, or -1
    group_names: list[str]
    concept_groups: np.ndarray  # [V] index into `group_names`, or their number for "other"

    @cached_property
    def _matrix_offsets(self) -> np.ndarray:
        return np.concatenate([[0], np.cumsum(self.layout.sizes**2)])

    def get_connectivity(self, graph: int) -> np.ndarray:
        """One graph's M, as an [n, n] view."""
        size = self.layout.offsets[graph + 1] - self.layout.offsets[graph]
        start = self._matrix_offsets[graph]
        return self.connectivity[start : start + size * size].reshape(size, size)

    def get_labels(self, graph: int) -> list[str]:
        """Returns the labels of one graph's nodes."""
        return [
            self.layout.concepts[concept]
            for concept in self.layout.concept[self.layout.get_node_slice(graph)]
        ]

    def get_padded(self, graphs: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """x̂ [B, n, dim], M [B, n, n] and the node mask [B, n] of some graphs."""
        nodes, mask = self.layout.get_padded(graphs)
        matrices = np.zeros((*mask.shape, mask.shape[1]), np.float32)
        matrices[mask[:, :, None] & mask[:, None]] = np.concatenate(
            [self.get_connectivity(g).ravel() for g in graphs]
        )
        return self.nodes[nodes] * mask[..., None], matrices, mask

    def compute_mean_nodes(self) -> np.ndarray:
        """[R, dim]: each record's mean unit node vector. The dot product of two is s_F (Eq. 9)."""
        means = []
        for indices in iter_index_batches(len(self.layout.of_record), 256):
            nodes, mask = self.layout.get_padded(self.layout.of_record[indices])
            means.append(self.nodes[nodes].mean(axis=1, where=mask[..., None]))
        return np.concatenate(means)

    def take(self, records: np.ndarray) -> Self:
        """The graphs of the records at these indices. Nothing is copied."""
        return replace(self, layout=replace(self.layout, of_record=self.layout.of_record[records]))

    def concatenate(self, other: "GraphSet") -> "GraphSet":
        """Returns the graphs of these records followed by those of `other`. Neither set changes.

        Args:
            other: Graphs from the same model and lexicon. Its knowledge base may differ.

        Returns:
            A set whose x̂ is in a scratch file until it is saved.

        Raises:
            ModelError: The two sets differ in width or in group names.
        """
        if (self.nodes.width, self.group_names) != (other.nodes.width, other.group_names):
            raise ModelError(
                "Cannot concatenate graphs of different widths or groups. Build both with one model."
            )
        first, second = self.layout, other.layout
        nodes = DiskRows.concatenate([self.nodes, other.nodes])
        facts, fact_indices = _merge_keys(self.facts, other.facts)
        attributes, attribute_indices = _merge_keys(first.attributes, second.attributes)
        concept_facts = _stack_padded(
            self.concept_facts, np.concatenate([fact_indices, [-1]])[other.concept_facts], -1
        )
        # Attention is aligned with a concept's facts, so a label with two fact lists stays two concepts.
        concept_groups = np.concatenate([self.concept_groups, other.concept_groups])
        rows = np.column_stack([concept_groups, concept_facts]).tolist()
        keys = list(zip([*first.concepts, *second.concepts], map(tuple, rows), strict=True))
        concepts, concept_indices = _merge_keys(keys[: len(first.concepts)], keys[len(first.concepts) :])
        concept_rows = np.array([row for _, row in concepts], np.int64)
        region_offset = first.region.max(initial=-1) + 1
        layout = NodeLayout(
            concepts=[label for label, _ in concepts],
            attributes=attributes,
            concept=np.concatenate([first.concept, concept_indices[second.concept]]),
            attribute=np.concatenate([first.attribute, attribute_indices[second.attribute]]),
            region=np.concatenate(
                [first.region, np.where(second.region < 0, -1, second.region + region_offset)]
            ),
            boxes=np.concatenate([first.boxes, second.boxes]),
            offsets=np.concatenate([first.offsets, second.offsets[1:] + first.offsets[-1]]),
            of_record=np.concatenate([first.of_record, second.of_record + len(first.sizes)]),
        )
        return GraphSet(
            layout=layout,
            nodes=nodes,
            connectivity=np.concatenate([self.connectivity, other.connectivity]),
            knowledge_attention=_stack_padded(self.knowledge_attention, other.knowledge_attention, 0),
            facts=facts,
            concept_facts=concept_rows[:, 1:],
            group_names=self.group_names,
            concept_groups=concept_rows[:, 0],
        )

    def to_networkx(self, record: int) -> "nx.DiGraph":
        """Exports one record's graph.

        Args:
            record: The record's index.

        Returns:
            A graph of numbered nodes, whose edge `weight` is m_ij. A node that has only a feature vector is
            labelled "(image)" for the whole photo, or "(region)".
        """
        import networkx as nx

        layout, graph = self.layout, int(self.layout.of_record[record])
        features = self.nodes[layout.get_node_slice(graph)]
        result = nx.from_numpy_array(self.get_connectivity(graph).astype(float), create_using=nx.DiGraph)
        for i, node in enumerate(range(*layout.get_node_slice(graph).indices(len(layout.concept)))):
            concept, box = layout.concept[node], layout.boxes[node]
            result.nodes[i].update(
                label=layout.concepts[concept],
                attributes=layout.attributes[layout.attribute[node]],
                group=[*self.group_names, "other"][self.concept_groups[concept]],
                box=None if np.isnan(box[0]) else box.tolist(),
                facts=[self.facts[fact] for fact in self.concept_facts[concept] if fact >= 0],
                features=features[i],
            )
        return result

    def save(self, directory: Path, name: str) -> list[str]:
        """Writes three files with the stem `name` to `directory`, and returns their names."""
        nodes_path = get_nodes_path(directory, name)
        self.nodes.save(nodes_path)
        values = vars(self.layout) | {
            f.name: getattr(self, f.name) for f in fields(self) if f.name != "layout"
        }
        save_arrays(
            directory / f"{name}.safetensors", {k: v for k, v in values.items() if isinstance(v, np.ndarray)}
        )
        write_json(
            directory / f"{name}.json",
            {k: v for k, v in values.items() if isinstance(v, list)} | {"dim": self.nodes.width},
        )
        return [nodes_path.name, f"{name}.safetensors", f"{name}.json"]

    @classmethod
    def load(cls, directory: Path, name: str) -> Self:
        """Reads the set that `save` wrote. The node features stay on disk."""
        values: dict[str, Any] = json.loads((directory / f"{name}.json").read_bytes())
        values |= load_arrays(directory / f"{name}.safetensors")
        values["nodes"] = DiskRows(get_nodes_path(directory, name), values.pop("dim"), "float16")
        return cls(layout=NodeLayout(**{f.name: values.pop(f.name) for f in fields(NodeLayout)}), **values)


def _merge_keys[Key](first: list[Key], second: list[Key]) -> tuple[list[Key], np.ndarray]:
    """Returns `first` followed by the new keys of `second`, and the index there of each key of `second`."""
    known = set(first)
    merged = first + [key for key in dict.fromkeys(second) if key not in known]
    indices = {key: index for index, key in enumerate(merged)}
    return merged, np.array([indices[key] for key in second], np.int32)


def _stack_padded(first: np.ndarray, second: np.ndarray, fill: int) -> np.ndarray:
    """Concatenates the rows of two matrices, padding the narrower with `fill`."""
    width = max(first.shape[1], second.shape[1])
    return np.concatenate(
        [np.pad(part, ((0, 0), (0, width - part.shape[1])), constant_values=fill) for part in (first, second)]
    )
