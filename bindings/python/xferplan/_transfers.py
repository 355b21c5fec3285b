"""Copies in flight, whose arrays must outlive them."""

import atexit

from xferplan._core import QueuedCopy, wait_for_all

atexit.register(wait_for_all)


class Transfer:
    """A queued copy, from copy_async(). Dropping it neither waits for the copy nor stops it."""

    __slots__ = ("_queued",)

    def __init__(self, queued: QueuedCopy) -> None:
        self._queued = queued

    def done(self) -> bool:
        """Whether the copy has ended, successfully or not. It does not wait."""
        return self._queued.done()

    def wait(self) -> None:
        """Returns once the copy has ended. Raises Error if it failed."""
        self._queued.wait()
