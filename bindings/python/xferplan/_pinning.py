"""Pins host arrays."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TypeVar

from xferplan import _core
from xferplan._views import view_of

_Array = TypeVar("_Array")


@contextmanager
def pin(array: _Array) -> Iterator[_Array]:
    """Keeps a host array pinned within a `with` block, so that its copies need no staging and no threads.

    Pinning costs more than one copy: see Plan.pin_pays. Leaving the block waits for all work on the GPU.
    """
    view = view_of(array)
    pinned = _core.pin(view)
    try:
        yield array
    finally:
        _core.wait_for_all()
        pinned.release()
