"""The knowledge base: filtered items, their vectors, and nearest-neighbour search."""

import hashlib
import json
import logging
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from grace.compute.tensors import hash_arrays, load_arrays, save_arrays
from grace.core.cache import Cache
from grace.core.config.knowledge import KnowledgeConfig
from grace.core.errors import RunError, StorageError
from grace.core.files import PathLike, hash_values, write_json
from grace.knowledge.corpus import list_knowledge_files, read_facts
from grace.knowledge.index import build_flat_index, embed_corpus
from grace.knowledge.provenance import Fact, ProvenanceTable
from grace.knowledge.safety import Reason, SafetyFilter
from grace.text.embeddings import TextEncoder

log = logging.getLogger(__name__)

IMPLICIT = "implicit"
_ITEMS_FILE = "knowledge.json"
_INDEX_FILE = "knowledge-index.safetensors"


@dataclass(frozen=True, eq=False)
class KnowledgeBase:
    """An immutable set of short facts with their embeddings.

    Attributes:
        texts: The items. An item's id is its index.
        sources: The number of items kept from each source.
        withheld: The number of items that the safety filter removed.
    """

    config: KnowledgeConfig
    texts: list[str] = field(repr=False)
    _vectors: np.ndarray = field(repr=False)  # [items, dim] float16
    _provenance: ProvenanceTable = field(repr=False)
    sources: dict[str, int]
    withheld: int
    device: str = "auto"

    @classmethod
    def from_files(
        cls, paths: Iterable[PathLike], encoder: TextEncoder, cache: Cache, config: KnowledgeConfig
    ) -> "KnowledgeBase":
        """Read, embed and filter knowledge files.

        Files are embedded before filtering, so a change to the filter reuses the cached embeddings.

        Args:
            paths: Files and directories, or the result of `list_knowledge_files`.
            encoder: Embeds the items.
            cache: Stores the embeddings.
            config: The filter and search settings.

        Returns:
            The knowledge base.

        Raises:
            InputError: A file is unreadable or has no usable text.
        """
        no_vectors = np.zeros((0, encoder.dim), np.float16)
        base = cls(config, [], no_vectors, ProvenanceTable.create_blank(0), {}, 0, encoder.device)
        safety_filter = _build_filter(config)
        # Every file is read first, so that errors are reported before embedding.
        corpora = {source: read_facts(path, source) for path, source in list_knowledge_files(paths).items()}
        for source, facts in corpora.items():
            vectors = embed_corpus([fact.text for fact in facts], encoder, cache, label=f"Indexing {source}")
            reasons = safety_filter.screen_file(facts) if safety_filter else [None] * len(facts)
            base = base._add_items(source, facts, vectors, reasons)
        return base

    def with_facts(self, texts: Sequence[str], encoder: TextEncoder) -> "KnowledgeBase":
        """Add facts that the reasoner generated.

        Args:
            texts: The facts. Blank, duplicate and filtered ones are dropped.
            encoder: The encoder that embedded the existing items.

        Returns:
            A new knowledge base.
        """
        facts = list(dict.fromkeys(text for text in texts if text.strip()))
        vectors = encoder.encode(facts, label="Indexing implicit facts").astype(np.float16)
        safety_filter = _build_filter(self.config)  # Generated facts are not curated, so it is strict.
        reasons = [safety_filter.reason(text) if safety_filter else None for text in facts]
        return self._add_items(IMPLICIT, [Fact(text, IMPLICIT) for text in facts], vectors, reasons)

    @cached_property
    def explicit(self) -> "KnowledgeBase":
        """The items from files, with the same ids: those of `with_facts` come after them."""
        if not (implicit_count := self.sources.get(IMPLICIT)):
            return self
        sources = {source: count for source, count in self.sources.items() if source != IMPLICIT}
        texts, vectors = self.texts[:-implicit_count], self._vectors[:-implicit_count]
        return replace(self, texts=texts, _vectors=vectors, sources=sources)

    def _add_items(
        self, source: str, facts: Sequence[Fact], vectors: np.ndarray, reasons: Sequence[Reason | None]
    ) -> "KnowledgeBase":
        known_texts, texts = set(self.texts), [fact.text for fact in facts]
        new_rows = [row for row, text in enumerate(texts) if text not in known_texts]
        kept_rows = [row for row in new_rows if not reasons[row]]
        if withheld := len(new_rows) - len(kept_rows):
            first = next(facts[row] for row in new_rows if reasons[row])
            log.info(
                "%s: the safety filter withheld %s of %s items%s.",
                source,
                f"{withheld:,}",
                f"{len(new_rows):,}",
                f", the first on {'page' if first.is_page else 'line'} {first.line}" if first.line else "",
            )
        return replace(
            self,
            texts=self.texts + [texts[row] for row in kept_rows],
            _vectors=np.concatenate([self._vectors, vectors[kept_rows]]),
            _provenance=self._provenance.append_facts(facts[row] for row in kept_rows),
            sources=self.sources | {source: self.sources.get(source, 0) + len(kept_rows)},
            withheld=self.withheld + withheld,
        )

    def get_fact(self, item_id: int) -> Fact:
        """Return item `item_id` with its provenance. Raise `IndexError` for an id such as the padding -1."""
        if not 0 <= item_id < len(self.texts):
            raise IndexError(f"item_id {item_id} is out of range for {len(self.texts)} items.")
        return self._provenance.get_fact(item_id, self.texts[item_id])

    def iter_facts(self) -> Iterator[Fact]:
        """Yield every item with its provenance, in id order."""
        return map(self.get_fact, range(len(self.texts)))

    @cached_property
    def fingerprint(self) -> str:
        """A hash of the items and their vectors."""
        return hash_values(self.texts, hashlib.sha256(self._vectors.tobytes()).hexdigest())

    @cached_property
    def _index(self) -> Any:
        return build_flat_index(self._vectors, self.config.items_per_node, self.device)

    def search(self, vectors: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
        """Find the nearest items by exact inner-product search.

        Args:
            vectors: [n, dim] Unit query vectors.
            k: The number of results per query.

        Returns:
            The item ids and their cosine similarities, both [n, k], nearest first. With fewer than `k` items,
            rows are padded with id -1 and similarity 0.
        """
        if not self.texts or not len(vectors):
            return np.full((len(vectors), k), -1, np.int64), np.zeros((len(vectors), k), np.float32)
        similarities, ids = self._index.search(np.ascontiguousarray(vectors, np.float32), k)
        return ids, np.where(ids < 0, np.float32(0), similarities)

    def get_vectors(self, ids: Sequence[int] | np.ndarray) -> np.ndarray:
        """Return the [*ids.shape, dim] float32 embeddings of `ids`, with zeros for the padding id -1."""
        rows = np.asarray(ids, np.int64)
        vectors = np.zeros((*rows.shape, self._vectors.shape[1]), np.float32)
        vectors[rows >= 0] = self._vectors[rows[rows >= 0]]
        return vectors

    def save(self, directory: Path) -> list[str]:
        """Write the items and embeddings into `directory`, and return the file names."""
        provenance = {"provenance": self._provenance.data, "provenance_offsets": self._provenance.offsets}
        save_arrays(directory / _INDEX_FILE, {"vectors": self._vectors} | provenance)
        summary = {
            "fingerprint": self.fingerprint,
            "provenance_checksum": hash_arrays(*provenance.values()),
            "sources": self.sources,
            "withheld": self.withheld,
        }
        write_json(
            directory / _ITEMS_FILE, summary | {"config": self.config.model_dump(), "texts": self.texts}, 0
        )
        return [_ITEMS_FILE, _INDEX_FILE]

    @classmethod
    def load(cls, directory: Path, device: str = "auto") -> "KnowledgeBase":
        """Read a knowledge base that `save` wrote.

        Args:
            directory: The directory that holds its files.
            device: The `device` setting, for search.

        Returns:
            The knowledge base.

        Raises:
            RunError: A file is missing or fails its checksum.
        """
        try:
            saved = json.loads((directory / _ITEMS_FILE).read_bytes())
            texts, arrays = saved["texts"], load_arrays(directory / _INDEX_FILE)
            provenance = ProvenanceTable.create_blank(len(texts))  # Format 1 stored none.
            if "provenance_checksum" in saved:
                provenance = ProvenanceTable(arrays["provenance"], arrays["provenance_offsets"])
                if hash_arrays(provenance.data, provenance.offsets) != saved["provenance_checksum"]:
                    raise ValueError("the provenance checksum differs")
            config = KnowledgeConfig.model_validate(saved["config"])
            base = cls(
                config, texts, arrays["vectors"], provenance, saved["sources"], saved["withheld"], device
            )
            if base.fingerprint != saved["fingerprint"]:
                raise ValueError("the checksum differs")
        except (OSError, ValueError, KeyError, TypeError, StorageError) as error:
            raise RunError(
                f"{directory / _INDEX_FILE} or {_ITEMS_FILE} beside it is damaged or missing. "
                "Run `grace build-graphs` again."
            ) from error
        return base


def _build_filter(config: KnowledgeConfig) -> SafetyFilter | None:
    return SafetyFilter(config.filter_words) if config.filter else None
