"""Few-shot, knowledge-based visual question answering that measures and reduces its own bias.

`docs/api.md` describes these names. Each is imported when it is first used, so `import grace` is quick.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from grace.core.cache_maintenance import cache_contents, clear_cache
    from grace.core.config.objectives import register_objective
    from grace.core.errors import GraceError
    from grace.core.prompt import Prompt
    from grace.datasets.importing import fetch_benchmark, import_benchmark
    from grace.evaluation.prediction_files import score
    from grace.evaluation.skew import skew_pool
    from grace.graphs.sparse_losses import reconstruction_loss, semantic_loss, structural_loss
    from grace.graphs.vae import GraphVAE
    from grace.inference.results import Answer, Predictions
    from grace.model import GraceModel, load_run
    from grace.pipeline.answer import answer
    from grace.pipeline.audit import audit
    from grace.pipeline.build import build_graphs
    from grace.pipeline.compare import compare
    from grace.pipeline.evaluate import evaluate
    from grace.pipeline.experiment import run_experiment
    from grace.pipeline.export import load_graph
    from grace.pipeline.report import write_report
    from grace.pipeline.retrieve import retrieve
    from grace.pipeline.run import run_all
    from grace.pipeline.train_vqa import load_vqa, train_vqa
    from grace.reasoners.base import Reasoner, Reply
    from grace.reasoners.registry import register_reasoner
    from grace.retrieval.methods import Method, register_retriever
    from grace.scoring.base import CandidateScorer, CandidateSet, register_scorer

_MODULES = {
    "GraceModel": "model",
    "Answer": "inference.results",
    "Predictions": "inference.results",
    "Method": "retrieval.methods",
    "register_retriever": "retrieval.methods",
    "CandidateScorer": "scoring.base",
    "CandidateSet": "scoring.base",
    "register_scorer": "scoring.base",
    "GraceError": "core.errors",
    "GraphVAE": "graphs.vae",
    "Prompt": "core.prompt",
    "Reasoner": "reasoners.base",
    "Reply": "reasoners.base",
    "answer": "pipeline.answer",
    "audit": "pipeline.audit",
    "build_graphs": "pipeline.build",
    "cache_contents": "core.cache_maintenance",
    "clear_cache": "core.cache_maintenance",
    "compare": "pipeline.compare",
    "evaluate": "pipeline.evaluate",
    "fetch_benchmark": "datasets.importing",
    "import_benchmark": "datasets.importing",
    "load_graph": "pipeline.export",
    "load_run": "model",
    "load_vqa": "pipeline.train_vqa",
    "reconstruction_loss": "graphs.sparse_losses",
    "register_objective": "core.config.objectives",
    "register_reasoner": "reasoners.registry",
    "retrieve": "pipeline.retrieve",
    "run_all": "pipeline.run",
    "run_experiment": "pipeline.experiment",
    "score": "evaluation.prediction_files",
    "skew_pool": "evaluation.skew",
    "semantic_loss": "graphs.sparse_losses",
    "structural_loss": "graphs.sparse_losses",
    "train_vqa": "pipeline.train_vqa",
    "write_report": "pipeline.report",
}
__all__ = [
    "Answer",
    "CandidateScorer",
    "CandidateSet",
    "GraceError",
    "GraceModel",
    "GraphVAE",
    "Method",
    "Predictions",
    "Prompt",
    "Reasoner",
    "Reply",
    "answer",
    "audit",
    "build_graphs",
    "cache_contents",
    "clear_cache",
    "compare",
    "evaluate",
    "fetch_benchmark",
    "import_benchmark",
    "load_graph",
    "load_run",
    "load_vqa",
    "reconstruction_loss",
    "register_objective",
    "register_reasoner",
    "register_retriever",
    "register_scorer",
    "retrieve",
    "run_all",
    "run_experiment",
    "score",
    "semantic_loss",
    "skew_pool",
    "structural_loss",
    "train_vqa",
    "write_report",
]


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'grace' has no attribute {name!r}")
    return getattr(import_module(f"grace.{_MODULES[name]}"), name)
