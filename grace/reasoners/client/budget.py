"""Cost estimates, and the spending limit of one command."""

import threading
from dataclasses import dataclass

from grace.core.errors import ConfigError, GraceError


class BudgetError(GraceError):
    """The next call could exceed the spending limit."""


@dataclass(frozen=True, slots=True)
class Prices:
    """Dollars per million tokens."""

    input: float
    output: float

    def compute_cost(self, prompt_tokens: int, output_tokens: int) -> float:
        """Returns the cost in dollars of these token counts."""
        return (prompt_tokens * self.input + output_tokens * self.output) / 1e6


@dataclass(frozen=True, slots=True)
class Estimate:
    """The remaining calls. `cost` assumes that each reaches its token limit, and is `None` without prices."""

    calls: int = 0
    cached: int = 0
    prompt_tokens: int = 0
    max_output_tokens: int = 0
    cost: float | None = 0.0

    def __add__(self, other: "Estimate") -> "Estimate":
        return Estimate(
            self.calls + other.calls,
            self.cached + other.cached,
            self.prompt_tokens + other.prompt_tokens,
            self.max_output_tokens + other.max_output_tokens,
            None if self.cost is None or other.cost is None else self.cost + other.cost,
        )


class Budget:
    """One command's spending. A call first reserves its maximum cost, so that none exceeds the limit.

    Args:
        max_cost: The limit in dollars, or `None` for no limit.

    Raises:
        ConfigError: `max_cost` is negative or NaN.
    """

    def __init__(self, max_cost: float | None = None) -> None:
        if max_cost is not None and not max_cost >= 0:
            raise ConfigError(f"--max-cost is {max_cost}. Give a number of dollars, 0 or more.")
        self.max_cost = max_cost
        self.spent = 0.0
        self._reservations: list[float] = []
        self._settled = threading.Condition()

    def reserve(self, amount: float) -> None:
        """Reserves `amount` dollars, waiting for calls in flight if their reservations leave too little.

        Raises:
            BudgetError: `amount` exceeds the remaining budget, and no call is in flight.
        """
        with self._settled:
            while self.max_cost is not None and self.spent + sum(self._reservations) + amount > self.max_cost:
                if not self._reservations:
                    raise BudgetError(
                        f"Stopped after spending ${self.spent:.4f}, because the next call could exceed "
                        f"--max-cost {self.max_cost:g}. The replies so far are stored: run the command "
                        "again to resume, with a higher --max-cost if necessary."
                    )
                self._settled.wait()
            self._reservations.append(amount)

    def settle(self, reserved: float, cost: float) -> None:
        """Replaces the reservation of `reserved` dollars with the call's actual `cost`."""
        with self._settled:
            self._reservations.remove(reserved)
            self.spent += cost
            self._settled.notify_all()
