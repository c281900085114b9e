"""The errors that a reasoner raises. The class of an error determines how the client handles it."""

from collections.abc import Mapping

from grace.core.errors import GraceError

_REMEDIES = {
    "empty": "Check that reasoner.chat suits the model, and check the server's log if there is one.",
    "truncated": "Raise reasoner.max_new_tokens, or choose a --model that answers without reasoning first.",
    "refused": "Check the server's content filter, or choose another --model.",
}


class ReasonerError(GraceError):
    """No call can succeed until the user acts, so the job stops immediately."""


class CallError(GraceError):
    """This call failed, but calls for other prompts may succeed.

    Args:
        message: The cause and the remedy.
        billed: Whether the call may still be charged for.
    """

    def __init__(self, message: str, *, billed: bool = False) -> None:
        super().__init__(message)
        self.billed = billed


class TransientError(CallError):
    """The same call may succeed later.

    Args:
        message: The cause and the remedy.
        billed: Whether the call may still be charged for.
        retry_after: The delay in seconds that the server requested.
    """

    def __init__(self, message: str, *, billed: bool = False, retry_after: float | None = None) -> None:
        super().__init__(message, billed=billed)
        self.retry_after = retry_after


class PromptTooLongError(CallError):
    """The call may succeed with fewer examples."""


class BatchTooLargeError(CallError):
    """The call may succeed with fewer prompts."""


def check_reply_statuses(counts: Mapping[str, int]) -> None:
    """Fails a run whose score would mostly measure the pool's vote instead of the reasoner.

    Args:
        counts: The number of replies with each `Reply.status`.

    Raises:
        ReasonerError: More than half of the replies have a status other than `ok`.
    """
    unusable = {status: counts[status] for status in _REMEDIES if counts.get(status)}
    unusable_count, total = sum(unusable.values()), sum(counts.values())
    if 2 * unusable_count > total:
        details = ", ".join(f"{count:,} {status}" for status, count in unusable.items())
        raise ReasonerError(
            f"{unusable_count:,} of the reasoner's {total:,} replies have no answer ({details}). "
            f"{_REMEDIES[max(unusable, key=unusable.__getitem__)]} Then run the command again."
        )
