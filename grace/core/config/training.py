"""Settings of a training loop."""

from typing import Literal, Self

from pydantic import Field

from grace.core.config.base import Section

_MIN_STEPS_PER_EPOCH = 32


class TrainingConfig(Section):
    learning_rate: float = Field(default=2e-4, gt=0)
    """Adam's step size; its decay rates are 0.9 and 0.999."""
    batch_size: int = Field(default=32, ge=1)
    """Records in a step."""
    epochs: int = Field(default=30, ge=0)
    """The maximum number of passes over the pool."""
    max_steps: int = Field(default=1000, ge=0)
    """The maximum number of steps, whatever the pool's size."""
    decay: float = Field(default=0.0, ge=0, le=1)
    """The final fraction of the steps over which the learning rate decays linearly to zero."""
    precision: Literal["auto", "float32", "bfloat16"] = "auto"
    """`bfloat16` is mixed precision wherever the hardware has it, and `auto` is that on a GPU only."""

    def fit_batch_size(self, rows: int, smallest_batch: int) -> Self:
        """Reduce the batch size for a small pool, so that an epoch has enough steps to learn from.

        Args:
            rows: The number of training rows.
            smallest_batch: The batch size is not reduced below this.

        Returns:
            A copy with the adjusted `batch_size`.
        """
        batch_size = min(self.batch_size, max(rows // _MIN_STEPS_PER_EPOCH, smallest_batch))
        return self.model_copy(update={"batch_size": batch_size})
