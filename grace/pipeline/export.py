"""A run's context graphs, for use elsewhere."""

from typing import TYPE_CHECKING

from grace.core.errors import InputError
from grace.core.files import PathLike
from grace.graphs.graphset import GraphSet
from grace.runs.directory import DEFAULT_RUN, RunDirectory, SplitName

if TYPE_CHECKING:
    import networkx as nx


def load_graph(record_id: str, *, run: PathLike = DEFAULT_RUN, split: SplitName = "test") -> "nx.DiGraph":
    """Loads one record's context graph.

    Args:
        record_id: The record's id.
        run: The run directory.
        split: `pool` or `test`.

    Returns:
        A graph whose nodes have `label`, `attributes`, `group`, `box`, `facts` and `features`. An edge's
        `weight` is m_ij.

    Raises:
        InputError: The split or the id does not exist.
        RunError: The run has no current graphs.
    """
    if split not in ("pool", "test"):
        raise InputError(f"There is no split {split!r}. Give 'pool' or 'test'.")
    run_directory = RunDirectory(run)
    with run_directory.lock():
        run_directory.require_stage("build-graphs")
        ids = list(run_directory.read_contexts(split))
        if str(record_id) not in ids:
            raise InputError(
                f"No {split} record of {run_directory.path} has the id {record_id!r}. Check the id and split."
            )
        return GraphSet.load(run_directory.path, f"{split}-graphs").to_networkx(ids.index(str(record_id)))
