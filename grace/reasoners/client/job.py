"""Batches the prompts that need a reply, calls the reasoner, and stores each reply as it arrives."""

import logging
import threading
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Future, wait
from contextlib import nullcontext

from grace.core.prompt import Prompt
from grace.reasoners.base import Reasoner, Reply
from grace.reasoners.client.retry import RetryPolicy
from grace.reasoners.client.store import JobStoppedError, ReplyFilter, ReplyStore
from grace.reasoners.failures import BatchTooLargeError, CallError, TransientError

log = logging.getLogger(__name__)

MAX_CONSECUTIVE_FAILURES = 8
_MIN_LENGTH_RATIO = 0.8  # Of a batch's shortest prompt to its longest, which bounds the padding.
_FIRST_CALL_TIMEOUT = 5  # Seconds for which the first call runs alone, to detect a bad key or model.
_SHUTDOWN_TIMEOUT = 10  # Seconds that calls in flight get after Ctrl-C.


class Job:
    """After `run`, each key is in `replies`, in `failures`, or in neither if the job stopped early.

    Args:
        prompts: The prompts by reply key.
        reasoner: The reasoner, which determines batching and concurrency.
        retry_policy: Makes the calls.
        store: Receives the replies.
        accept: Whether a reply that another process has stored in the meantime can be used.
    """

    def __init__(
        self,
        prompts: Mapping[str, Prompt],
        reasoner: Reasoner,
        retry_policy: RetryPolicy,
        store: ReplyStore,
        accept: ReplyFilter = lambda _: True,
    ) -> None:
        self.replies: dict[str, Reply] = {}
        self.failures: dict[str, str] = {}
        self.calls = 0
        self._prompts = prompts
        self._reasoner = reasoner
        self._retry_policy = retry_policy
        self._store = store
        self._accept = accept
        self._batch_size = reasoner.batch_size
        self._lengths = {
            k: reasoner.count_tokens(p) if self._batch_size > 1 else 0 for k, p in prompts.items()
        }
        keys, order = list(prompts), reasoner.plan(list(prompts.values()))
        self._is_planned = order is not None
        if order is None:  # Longest first, so that an out-of-memory error occurs at the start.
            order = sorted(range(len(keys)), key=lambda index: -self._lengths[keys[index]])
        failure_times = store.get_failure_times(keys)  # These go last, or they would stop every run.
        self._queue = deque(sorted((keys[index] for index in order), key=lambda k: failure_times.get(k, 0)))
        self._consecutive_failures = 0
        self._lock = threading.Lock()
        self._stop = retry_policy.stop
        self._first_call_done = threading.Event()

    def run(self, advance: Callable[[int], object]) -> None:
        """Processes the prompts, and calls `advance` with the number that each batch completed."""
        if not self._reasoner.concurrency:
            self._process_queue(advance)
            return
        workers: list[Future[None]] = []
        try:
            for index in range(min(self._reasoner.concurrency, len(self._queue))):
                workers.append(self._start_worker(advance))
                if index == 0:
                    self._first_call_done.wait(_FIRST_CALL_TIMEOUT)
            wait(workers)
        except KeyboardInterrupt:
            self._stop.set()
            log.info("Storing the replies that are in flight. Press Ctrl-C again to discard them.")
            wait(workers, _SHUTDOWN_TIMEOUT)
            raise
        for worker in workers:
            worker.result()

    def process_batches(self) -> Iterator[int]:
        """Processes one batch at a time in the calling thread, and yields how many prompts each completed."""
        while keys := self._pop_batch():
            yield self._process_batch(keys)

    def _start_worker(self, advance: Callable[[int], object]) -> Future[None]:
        """Starts a daemon thread: unlike an executor's, it cannot block the exit during a hung request."""
        future: Future[None] = Future()

        def run_worker() -> None:
            try:
                self._process_queue(advance)
                future.set_result(None)
            except BaseException as error:
                self._stop.set()
                future.set_exception(error)
            self._first_call_done.set()

        threading.Thread(target=run_worker, daemon=True).start()
        return future

    def _process_queue(self, advance: Callable[[int], object]) -> None:
        for completed_count in self.process_batches():
            with self._lock:
                advance(completed_count)
            self._first_call_done.set()

    def _pop_batch(self) -> list[str]:
        keys: list[str] = []
        with self._lock:
            while self._queue and len(keys) < self._batch_size and not self._stop.is_set():
                if keys and not self._fits_batch(self._queue[0], keys):
                    break
                keys.append(self._queue.popleft())
        return keys

    def _fits_batch(self, key: str, batch: list[str]) -> bool:
        max_length = max(self._lengths[member] for member in (*batch, key))
        is_similar = self._is_planned or self._lengths[key] >= _MIN_LENGTH_RATIO * max_length
        return is_similar and (len(batch) + 1) * max_length <= self._reasoner.batch_tokens

    def _process_batch(self, keys: list[str]) -> int:
        """Answers, fails or requeues a batch. Returns the number of prompts that were not requeued."""
        previous_reply_count = len(self.replies)
        try:
            self._fetch_replies(keys)
        except JobStoppedError:
            return 0
        except CallError as error:
            if len(keys) == 1 or isinstance(error, TransientError):
                is_consecutive = len(self.replies) == previous_reply_count
                self._record_failure(keys, str(error), is_consecutive=is_consecutive)
                return len(keys)
            if isinstance(error, BatchTooLargeError):
                with self._lock:
                    self._batch_size = len(keys) // 2
                    self._queue.extendleft(reversed(keys))
                log.warning("Out of memory, so batches now hold %d prompts.", self._batch_size)
                return 0
        else:
            return len(keys)
        return sum(self._process_batch([key]) for key in keys)  # One bad prompt must not fail its batch.

    def _fetch_replies(self, keys: list[str]) -> None:
        with nullcontext() if self._reasoner.free else self._store.lock_keys(keys, self._stop):
            replies = self._store.get(keys, self._accept, copy_to_run=True)
            if missing := [key for key in keys if key not in replies]:
                new_replies = self._retry_policy.request_replies([self._prompts[key] for key in missing])
                replies |= zip(missing, new_replies, strict=True)
                self._store.put({key: replies[key] for key in missing})
        with self._lock:
            self.replies |= replies
            self.calls += len(missing)
            self._consecutive_failures = 0

    def _record_failure(self, keys: list[str], cause: str, *, is_consecutive: bool) -> None:
        """`is_consecutive`: no other call succeeded during this one, so the cause may affect every prompt."""
        self._store.record_failures(keys)
        with self._lock:
            self.failures |= dict.fromkeys(keys, cause)
            self._consecutive_failures += is_consecutive
            if self._consecutive_failures >= MAX_CONSECUTIVE_FAILURES:
                self._stop.set()
