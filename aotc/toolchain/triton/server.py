"""The process that imports one Triton source. It answers each `Request` with a `Reply`."""

from __future__ import annotations

import os
import pickle
import signal
import sys
import warnings
from typing import TYPE_CHECKING

from aotc.toolchain.pipes import take_standard_streams
from aotc.toolchain.triton.messages import Fault, Reply, Request
from aotc.toolchain.triton.reads import Reads

if TYPE_CHECKING:
    from aotc.toolchain.triton.source import Source


def serve() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent stops us
    requests, replies = take_standard_streams()
    warnings.simplefilter("ignore")
    del sys.argv[1:]
    reads = Reads()
    source: Source | None = None
    replies.write(b"\n")  # it has started
    replies.flush()
    while requests.peek(1):
        request: Request = pickle.load(requests)
        try:
            source = source or _opened(request, reads)
            result, faults = source.answer(request)
            reply = Reply(result, faults, *reads.so_far(), source.knows_its_gpu)
        except Fault as fault:
            reply = Reply(fault, (), (), (), (), knows_its_gpu=True)
        pickle.dump(reply, replies)
        replies.flush()
    os._exit(0)  # without waiting for the source's threads


def _opened(request: Request, reads: Reads) -> Source:
    try:
        from aotc.toolchain.triton.source import Source

        return Source(request.lookup, reads)
    except (ImportError, AttributeError, OSError) as error:
        remedy = "Install a release that aotc is tested with, such as triton==3.9.*."
        raise Fault(f"this Triton cannot be used: {error}", "", None, remedy) from None
