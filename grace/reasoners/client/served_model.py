"""Separates the stored replies of different models that a server has run under one name."""

import logging
from collections.abc import Collection, Mapping
from dataclasses import dataclass

from grace.core.files import hash_values
from grace.reasoners.base import Reply
from grace.reasoners.client.store import ReplyStore

log = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class ServedModel:
    """The model behind a server's address. A field is `None` if the server has not reported it.

    Attributes:
        fingerprint: From the server's model list, which is available without a paid call.
        name: From the replies to the current job.
    """

    fingerprint: str | None = None
    name: str | None = None

    def matches_reply(self, reply: Reply) -> bool:
        """Returns `False` only if `reply` is known to come from another model."""
        pairs = ((self.fingerprint, reply.model_fingerprint), (self.name, reply.served_model))
        return all(current == stored for current, stored in pairs if current and stored)

    def replace_stale_replies(self, replies: Mapping[str, Reply], store: ReplyStore) -> dict[str, Reply]:
        """Archives the replies of other models, and restores any that were archived for this one.

        A reply key holds the latest model's reply. The archive means that switching back costs nothing.

        Args:
            replies: Stored replies by key.
            store: The store that they came from.

        Returns:
            The replies that match this model, by key.
        """
        stale = {key: reply for key, reply in replies.items() if not self.matches_reply(reply)}
        if not stale:
            return dict(replies)
        store.put(
            {
                archive_key: reply
                for key, reply in stale.items()
                for archive_key in _list_archive_keys(key, (reply.model_fingerprint, reply.served_model))
            }
        )
        labels = (self.fingerprint, self.name)
        keys = {archive_key: key for key in stale for archive_key in _list_archive_keys(key, labels)}
        restored = {keys[found]: reply for found, reply in store.get(keys, self.matches_reply).items()}
        store.put(restored)
        log.warning(
            "The server now runs %s, so %d stored replies of another model are not used.",
            self.name or self.fingerprint,
            len(stale),
        )
        return {key: reply for key, reply in replies.items() if key not in stale} | restored


def _list_archive_keys(key: str, labels: Collection[str | None]) -> list[str]:
    return [hash_values(key, label) for label in labels if label]
