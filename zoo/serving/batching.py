"""Which requests are answered together, and where. No timer holds one back: a batch is what has come meanwhile."""

import asyncio
import math
from collections import defaultdict, deque
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cached_property, partial

from zoo._utils.console import verbosity
from zoo._utils.machine import cores
from zoo.errors import ZooError
from zoo.inference.predictor import Predictor
from zoo.serving.answering import MOST_SHARED, may_share, replies_to
from zoo.serving.jobs import Job
from zoo.serving.options import Options
from zoo.serving.replies import Reply

_MOST_THREADS, _QUIET_TURNS = 4, 4
_SMALL_BODY, _SMALL_INPUT, _BYTES_A_GROUP = 16_000, 4096, 1_000_000
type Waiting = list[tuple[Job, asyncio.Future[Reply]]]


def _hand_out(group: Waiting, outcome: list[Reply] | BaseException) -> None:
    for place, (_, future) in enumerate(group):
        if future.cancelled():
            continue
        if isinstance(outcome, BaseException):
            future.set_exception(outcome)
        else:
            future.set_result(outcome[place])


def _outcome(group: Waiting) -> list[Reply] | BaseException:
    try:
        with verbosity(False):  # A reader's notes on a client's file are not for the server's terminal.
            return replies_to([job for job, _ in group])
    except Exception as fault:  # Of the server's own. Each request raises it again, so that none is left waiting.
        return fault


class Batcher:
    """Small requests to a small model are answered in the event loop, since a thread would cost more than they do."""

    def __init__(self, predictor: Predictor) -> None:
        self._is_small_model = predictor.network.is_small and math.prod(predictor.card.input.shape) <= _SMALL_INPUT
        self._threads = self._idle = min(max(cores(), 2), _MOST_THREADS)
        self._predictor, self._pool = predictor, ThreadPoolExecutor(self._threads)
        self._small: defaultdict[Options, Waiting] = defaultdict(list)
        self._quiet_turns = 0
        self._others: deque[tuple[Job, asyncio.Future[Reply]]] = deque()

    def _is_small(self, job: Job) -> bool:
        if not (self._is_small_model and len(job.body) <= _SMALL_BODY and may_share(job)):
            return False
        return job.inputs().is_light and job.inputs().count <= MOST_SHARED

    def reply_to(self, job: Job) -> asyncio.Future[Reply]:
        loop = asyncio.get_running_loop()
        future: asyncio.Future[Reply] = loop.create_future()
        if self._is_small(job):
            if not self._small:
                loop.call_soon(self._answer_small, 0)
            self._small[job.options].append((job, future))
        else:
            self._others.append((job, future))
            self._start_threads()
        return future

    def _answer_small(self, counted: int) -> None:
        """They gather until the batch is full, or a few turns of the loop have brought no more."""
        count = sum(map(len, self._small.values()))
        self._quiet_turns = self._quiet_turns + 1 if count == counted else 0
        if count < MOST_SHARED and self._quiet_turns < _QUIET_TURNS:
            asyncio.get_running_loop().call_soon(self._answer_small, count)
            return
        while self._small:
            _, group = self._small.popitem()
            _hand_out(group, _outcome(group))

    def _next_group(self) -> Waiting:
        """The oldest request, and like ones after it, up to a fair share for one thread."""
        share = min(math.ceil(len(self._others) / self._threads), MOST_SHARED)
        group = [self._others.popleft()]
        first, size = group[0][0], len(group[0][0].body)
        while len(group) < share and may_share(first):
            job = self._others[0][0]
            size += len(job.body)
            if job.options != first.options or not may_share(job) or size > _BYTES_A_GROUP:
                break
            group.append(self._others.popleft())
        return group

    @cached_property
    def _for_a_crowd(self) -> Predictor:
        return self._predictor.on_cores(max(cores() // self._threads, 1))

    def _answer_in_thread(self, group: Waiting, is_crowded: bool) -> list[Reply] | BaseException:
        """A lone request gets all cores. In a crowd, each thread keeps to its share of them."""
        if is_crowded and may_share(group[0][0]):
            with suppress(ZooError):  # The run's folder may have gone since the server started.
                for job, _ in group:
                    job.predictor = self._for_a_crowd
        return _outcome(group)

    def _start_threads(self) -> None:
        while self._idle and self._others:
            self._idle -= 1
            group = self._next_group()
            is_crowded = bool(self._others) or not self._idle
            work = asyncio.get_running_loop().run_in_executor(self._pool, self._answer_in_thread, group, is_crowded)
            work.add_done_callback(partial(self._finish, group))

    def _finish(self, group: Waiting, work: asyncio.Future[list[Reply] | BaseException]) -> None:
        self._idle += 1
        self._start_threads()
        _hand_out(group, work.result())
