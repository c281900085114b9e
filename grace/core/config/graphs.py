"""Settings of the context graph and its text."""

from typing import Self

from pydantic import Field, model_validator

from grace.core.config.base import Section
from grace.core.config.training import TrainingConfig


class LossConfig(Section):
    reconstruction: float = Field(default=1.0, ge=0)
    """Weight of L_R, the negative ELBO. 0 or `false` switches it off."""
    semantic: float = Field(default=0.1, ge=0)
    """Weight of L_S, the Wasserstein loss (Eq. 7). 0 or `false` switches it off, and `blinding` with it."""
    structural: float = Field(default=0.3, ge=0)
    """Weight of L_T, the Simpson loss (Eq. 8). 0 or `false` switches it off."""


class BlindingConfig(Section):
    neutral_terms: bool = True
    """Nodes are embedded, and read knowledge, by their neutral terms. Off if `losses.semantic` is 0."""
    directions: int = Field(default=8, ge=0, le=32)
    """Group-separating directions to project out of text vectors. None if `losses.semantic` is 0."""


class GraphConfig(Section):
    dim: int = Field(default=300, ge=8, le=4096)
    """Width of node and edge features."""
    hidden_dim: int = Field(default=64, ge=4, le=4096)
    """Width of the first layer of the edge, connectivity and knowledge-attention networks."""
    latent_dim: int = Field(default=128, ge=2, le=4096)
    """Width of z."""
    heads: int = Field(default=4, ge=1)
    """Attention heads in the GAT; they must divide `dim`."""
    max_nodes: int = Field(default=36, ge=2, le=128)
    """The maximum number of nodes in a graph. Duplicate objects are dropped first."""
    min_knowledge_similarity: float = Field(default=0.35, ge=-1, le=1)
    """A node ignores knowledge items whose cosine to its concept is below this."""
    losses: LossConfig = LossConfig()
    blinding: BlindingConfig = BlindingConfig()
    training: TrainingConfig = TrainingConfig(max_steps=300)

    @property
    def active_blinding(self) -> BlindingConfig:
        """The effective blinding: disabled with L_S, so that a model without L_S is a true baseline."""
        return self.blinding if self.losses.semantic else BlindingConfig(neutral_terms=False, directions=0)

    @model_validator(mode="after")
    def _validate_heads(self) -> Self:
        if self.dim % self.heads:
            raise ValueError(f"heads ({self.heads}) must divide dim ({self.dim})")
        return self


class ContextConfig(Section):
    max_tokens: int = Field(default=40, ge=8)
    """The budget of one context, in words and punctuation marks."""
