"""Copies in flight, whose arrays must outlive them."""

import atexit

from xferplan._core import Flight, wait_for_all

atexit.register(wait_for_all)


class Transfer:
    """A queued copy, from copy_async(). Dropping it neither waits for the copy nor stops it."""

    __slots__ = ("_flight",)

    def __init__(self, flight: Flight) -> None:
        self._flight = flight

    def done(self) -> bool:
        """Whether the copy has ended, well or not. It does not wait."""
        return self._flight.done()

    def wait(self) -> None:
        """Returns once the copy has ended. Raises Error if it failed."""
        self._flight.wait()
