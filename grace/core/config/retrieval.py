"""Settings of the reasoning network and of example retrieval."""

from pydantic import Field

from grace.core.config.base import Names, Section
from grace.core.config.objectives import ObjectiveName
from grace.core.config.training import TrainingConfig

BUILT_IN_SCORERS = ("network", "neighbours", "classifier", "box-count", "prior", "facts", "rules")


class NetworkConfig(Section):
    hidden_dim: int = Field(default=512, ge=4, le=8192)
    """Width of the Describe module's answer layers."""
    max_answers: int = Field(default=4000, ge=1)
    """How many of the pool's most frequent answers the network chooses from."""
    objective: ObjectiveName = "ce"
    """Its objective: `ce`, `lpf`, `focal`, `precomputed`, `rubi`, `lmh` or a registered name."""
    gamma: float = Field(default=1.0, ge=0)
    """γ of `lpf`, `focal` and `precomputed`."""
    css: bool = False
    """Also train on counterfactual samples, in which the critical nodes are masked."""
    training: TrainingConfig = TrainingConfig(
        learning_rate=2e-3, batch_size=128, epochs=7, max_steps=600, decay=1, precision="bfloat16"
    )


class GraceConfig(Section):
    caption_weight: float = Field(default=0.75, ge=0)
    """Weight of the captions' cosine. That of the questions' cosine is 1."""
    image_weight: float = Field(default=0.75, ge=0)
    """Weight of the image embeddings' cosine."""
    answer_weight: float = Field(default=0.05, ge=0)
    """In the search, the weight of the network's log-probability for an example's answer."""
    graph_weight: float = Field(default=0.1, ge=0)
    """Weight of Eq. 11."""
    temperature: float = Field(default=0.07, gt=0)
    """A neighbour's weight in the vote falls by a factor of e with each such step in similarity."""
    neighbour_weight: float = Field(default=0.5, ge=0)
    """The neighbours' weight in the vote before fitting. That of the network's prediction is 1."""
    gamma: float = Field(default=0.0, ge=0)
    """γ: the vote weighs an answer by (1 − α)^γ, α being its prior. Use 1 if priors shift."""
    count_weight: float = Field(default=1.0, ge=0, le=1)
    """Scales the share of the vote that a count of boxes gets in a "how many" question."""
    belief_weight: float = Field(default=0.2, ge=0)
    """In the choice of examples, the weight of the vote's log-probability for an example's answer."""
    repeat_penalty: float = Field(default=0.6, ge=0)
    """What an example loses for each chosen example with the same answer."""
    balance_penalty: float = Field(default=0.5, ge=0)
    """What an example loses for each example by which its group leads the least chosen group."""
    held_out_rows: int = Field(default=1000, ge=0, le=4096)
    """The most pool rows on which the scorers' weights are fitted, out of fold. With 0, nothing is fitted."""
    closed_sets: bool = True
    """Limit a question to the pool's answers to it, where those are few and keep recurring."""
    neutral: bool = True
    """Search with the group words of questions and captions neutralised."""


class ProphetConfig(Section):
    candidates: int = Field(default=5, ge=1, le=100)
    """How many of the VQA model's answers each question and example shows. `vqa` sets the model."""
    folds: int = Field(default=3, ge=2, le=20)
    """The pool's parts. Each gets its candidates from a model trained on the others."""


class RetrievalConfig(Section):
    retriever: str = Field(default="grace", min_length=1)
    """`grace`, `paper`, `pica`, `promptcap`, `prophet`, `random` or a registered name."""
    scorers: Names = BUILT_IN_SCORERS
    """The scorers that make up the pool's vote."""
    shots: int = Field(default=20, ge=0, le=1000)
    """Examples for each question."""
    epsilon: float = Field(default=0.3, ge=0, le=1)
    """ε: a node stays in the reasoning subgraph if its attention is at least this share of the peak."""
    reasoning_weight: float = Field(default=2.33, ge=0)
    """λ: the weight of s_R in Eq. 11."""
    feature_weight: float = Field(default=1.0, ge=0)
    """The weight of s_F in Eq. 11."""
    simrank_decay: float = Field(default=0.8, gt=0, le=0.95)
    """SimRank's constant C."""
    max_concepts: int = Field(default=6000, ge=1)
    """The most concepts in the SimRank matrix. A rarer one maps to its nearest kept concept."""
    network: NetworkConfig = NetworkConfig()
    grace: GraceConfig = GraceConfig()
    prophet: ProphetConfig = ProphetConfig()
