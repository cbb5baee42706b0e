"""Where a prediction runs: a small one on the event loop, any other on a thread that yields to it."""

import asyncio
import threading
from collections.abc import Callable
from dataclasses import replace
from time import perf_counter
from typing import TypeVar

from hedgerow.errors import InputError
from hedgerow_services.serving.runtime.background import BackgroundThreads
from hedgerow_services.serving.runtime.errors import OverLimitError, TooManyRowsError
from hedgerow_services.serving.runtime.outputs import ModelOutputs, RequestedOutputs
from hedgerow_services.serving.runtime.served_model import RawRows, ServedModel, count_rows
from hedgerow_services.serving.runtime.shadows import Shadows

Request = TypeVar("Request")
Reply = TypeVar("Reply")

INLINE_BYTES = 16 * 1024
"""The largest request that is decoded on the event loop."""

_BACKLOG_MESSAGES = 16  # of the largest size: the memory that requests may hold while they wait for a thread


class Predictor:
    def __init__(self, threads: BackgroundThreads, max_rows: int, max_message_bytes: int) -> None:
        self._threads, self._max_rows, self._max_message_bytes = threads, max_rows, max_message_bytes
        self._backlog_bytes = 0
        self.shadows = Shadows()

    async def reply(
        self,
        model: ServedModel,
        request: Request,
        request_size: int,
        read: Callable[[Request, ServedModel], RawRows],
        write: Callable[[Request, ServedModel, ModelOutputs], Reply],
        extras: RequestedOutputs | None = None,
        continues: bool = False,
    ) -> Reply:
        """The reply to a request of any transport, which supplies the functions that `read` it and `write` to it.

        A request `continues` if it is a later part of a batch.
        """
        start, counts = perf_counter(), model.counts
        try:
            if extras is not None:
                model.check_extras(extras)
            elif request_size <= INLINE_BYTES:
                rows = read(request, model)
                if 0 < (n_rows := count_rows(rows)) <= model.inline_rows and n_rows <= self._max_rows:
                    answers = model.answer(rows, n_rows, continues)
                    if model.shadows:
                        self.shadows.offer(model, rows, answers, request_size)
                    return write(request, model, answers)
            return await self._reply_on_a_thread(model, request, request_size, read, write, extras, continues)
        except TooManyRowsError:  # by which a client learns how large its parts may be
            raise
        except BaseException:  # a call that its caller gave up on has failed too
            counts.errors += 1
            raise
        finally:
            counts.times.observe(perf_counter() - start)

    async def _reply_on_a_thread(
        self,
        model: ServedModel,
        request: Request,
        request_size: int,
        read: Callable[[Request, ServedModel], RawRows],
        write: Callable[[Request, ServedModel, ModelOutputs], Reply],
        extras: RequestedOutputs | None,
        continues: bool,
    ) -> Reply:
        abandoned = threading.Event()

        def work() -> tuple[RawRows, ModelOutputs, Reply]:
            rows = read(request, model)
            self.check_size(model, count_rows(rows), extras)
            answers = model.answer_in_blocks(rows, extras, self._max_message_bytes, abandoned, continues)
            return rows, answers, write(request, model, answers)

        if self._backlog_bytes + request_size > _BACKLOG_MESSAGES * self._max_message_bytes:
            raise OverLimitError("too many large requests are waiting already")
        self._backlog_bytes += request_size
        try:
            rows, answers, reply = await self._threads.run(work)
        except asyncio.CancelledError:  # the deadline has passed, or the caller has gone
            abandoned.set()
            raise
        finally:
            self._backlog_bytes -= request_size
        if model.shadows:
            self.shadows.offer(model, rows, replace(answers, extras=None), request_size)
        return reply

    def check_size(self, model: ServedModel, n_rows: int, extras: RequestedOutputs | None) -> None:
        if not n_rows:
            raise InputError("the request has no rows")
        most = max(1, min(self._max_rows, self._max_message_bytes // model.reply_bytes_per_row(extras)))
        if n_rows > most:
            raise TooManyRowsError(n_rows, most)
