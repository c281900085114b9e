"""A trained graph model with all that it needs to make graphs and contexts for new records."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from grace.core.progress import track_progress
from grace.core.records import Record
from grace.graphs.context import write_context
from grace.graphs.graphset import GraphSet
from grace.graphs.infer import infer_graphs
from grace.graphs.inputs import GraphInputBuilder, GraphInputs
from grace.graphs.layout import iter_index_batches
from grace.graphs.vae import GraphVAE

_CHUNK_SIZE = 4096  # Records whose questions are embedded together.


@dataclass(frozen=True)
class GraphBuilder:
    """A trained graph model, its input builder, and the token budget of a context."""

    model: GraphVAE
    input_builder: GraphInputBuilder
    context_tokens: int

    def build(
        self, records: Sequence[Record], inputs: GraphInputs, path: Path | None = None
    ) -> tuple[GraphSet, list[str]]:
        """Builds the graphs and context texts of `records`.

        Args:
            records: The records.
            inputs: The result of `input_builder` for them.
            path: The file for the node features, or `None` for a scratch file.

        Returns:
            The graphs, and one context for each record.

        Raises:
            ModelError: The model has diverged.
        """
        graphs, contexts = infer_graphs(self.model, inputs, path), []
        rewrite = (
            self.input_builder.lexicon.neutralise_text if self.input_builder.space.neutral_terms else str
        )
        with track_progress(label="Writing contexts", unit="record", total=len(records)) as progress:
            for indices in iter_index_batches(len(records), _CHUNK_SIZE):
                questions = self.input_builder.embed(
                    [rewrite(records[index].question) for index in indices], "Embedding questions"
                )
                for index, question in zip(indices, questions, strict=True):
                    graph = graphs.layout.of_record[index]
                    contexts.append(
                        write_context(
                            records[index], graphs, graph, question, inputs.fact_vectors, self.context_tokens
                        )
                    )
                    progress.update()
        return graphs, contexts
