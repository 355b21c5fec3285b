"""Copies in flight, whose arrays must outlive them."""

import atexit
from contextlib import suppress

from xferplan._core import Error, Flight

# Oldest first. A Flight that nothing else held would wait in its destructor.
_in_flight: dict[Flight, None] = {}


class Transfer:
    """A queued copy, from copy_async(). Dropping it neither waits for the copy nor stops it."""

    __slots__ = ("_flight",)

    def __init__(self, flight: Flight) -> None:
        self._flight = flight
        _in_flight[flight] = None

    def done(self) -> bool:
        """Whether the copy has ended, well or not. It does not wait."""
        return self._flight.done()

    def wait(self) -> None:
        """Returns once the copy has ended. Raises Error if it failed."""
        self._flight.wait()


def let_go_of_finished() -> None:
    if not _in_flight:
        return
    for flight in list(_in_flight):
        if not flight.done():
            return
        _in_flight.pop(flight, None)


@atexit.register
def wait_for_all() -> None:
    for flight in list(_in_flight):
        with suppress(Error):  # It is for the Transfer to report.
            flight.wait()
