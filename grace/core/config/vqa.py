"""Settings of the classic VQA models."""

from typing import Literal

from pydantic import Field

from grace.core.config.base import Section
from grace.core.config.objectives import ObjectiveName
from grace.core.config.training import TrainingConfig


class VqaConfig(Section):
    model: Literal["updn", "ban", "smrl"] = "updn"
    """The network that `train-vqa` trains."""
    loss: ObjectiveName = "ce"
    """Its objective: `ce`, `lpf`, `focal`, `precomputed`, `rubi`, `lmh` or a registered name."""
    gamma: float = Field(default=5.0, ge=0)
    """γ of the `lpf`, `focal` and `precomputed` objectives. With 0 they are cross-entropy."""
    css: bool = False
    """Also train on CSS's counterfactual samples, which takes about three times as long."""
    word_dim: int = Field(default=128, ge=1, le=8192)
    """Width of a word as the GRU reads it."""
    hidden_dim: int = Field(default=128, ge=8, le=8192, multiple_of=8)
    """Width of the GRU, the objects and the fused feature. The classifier is twice as wide."""
    branch_dim: int = Field(default=64, ge=1, le=8192)
    """Width of the question-only branch of `lpf` and `rubi`."""
    glimpses: int = Field(default=2, ge=1, le=16)
    """BAN's attention maps."""
    dropout: float = Field(default=0.2, ge=0, lt=1)
    """Dropout in the classifier."""
    max_answers: int = Field(default=1000, ge=1)
    """How many of the pool's most frequent answers the model chooses from."""
    max_words: int = Field(default=14, ge=1)
    """A question is cut after this many words."""
    max_objects: int = Field(default=36, ge=1)
    """The most regions, objects and caption concepts of a photo."""
    training: TrainingConfig = TrainingConfig(
        learning_rate=3e-3, batch_size=256, epochs=8, max_steps=20_000, decay=0.5, precision="bfloat16"
    )
