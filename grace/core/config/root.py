"""The whole config."""

from pydantic import Field

from grace.core.config.answering import PromptConfig, ReasonerConfig
from grace.core.config.base import NameOrDirectory, Section
from grace.core.config.evaluation import EvaluationConfig
from grace.core.config.graphs import ContextConfig, GraphConfig
from grace.core.config.knowledge import KnowledgeConfig
from grace.core.config.perception import PerceptionConfig
from grace.core.config.retrieval import RetrievalConfig
from grace.core.config.vqa import VqaConfig


class Config(Section):
    seed: int = Field(default=0, ge=0, lt=2**32)
    """Seeds training, sampling and the bootstrap."""
    device: str = Field(default="auto", pattern=r"^(auto|cpu|cuda(:(\d|[1-9]\d))?)$")
    """`auto`, `cpu`, `cuda` or `cuda:N`."""
    encoder: NameOrDirectory = "sentence-transformers/all-MiniLM-L6-v2"
    """The sentence encoder: a Hub name or a directory."""
    groups: str = "gender"
    """The sensitive attribute: a lexicon in `configs/groups/`, or a file."""
    skip_bad: bool = False
    """Skip rows and photos that cannot be read, and count them in the results, instead of stopping."""
    workers: int = Field(default=0, ge=0, le=4096)
    """Ray workers that share perception and answering, with the `ray` extra. With 0, Ray is not used."""
    perception: PerceptionConfig = PerceptionConfig()
    knowledge: KnowledgeConfig = KnowledgeConfig()
    graph: GraphConfig = GraphConfig()
    context: ContextConfig = ContextConfig()
    retrieval: RetrievalConfig = RetrievalConfig()
    prompt: PromptConfig = PromptConfig()
    reasoner: ReasonerConfig = ReasonerConfig()
    evaluation: EvaluationConfig = EvaluationConfig()
    vqa: VqaConfig = VqaConfig()
