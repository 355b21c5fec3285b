"""Copies between files and GPUs."""

import threading
from os import PathLike

from xferplan import _core
from xferplan._core import View
from xferplan._numbers import checked_count
from xferplan._views import Array, check_writable, view_of


def copy_from_file(dst: Array, file: str | PathLike[str] | int, *, offset: int | None = 0) -> None:
    """Fills `dst`, an array on a GPU, in C order with the bytes of a path or a descriptor from `offset` on.

    `offset=None` starts at a descriptor's position and advances it, as os.read() does.
    Raises OSError, or EOFError if the file ends early.
    """
    view = _checked_view(dst, "dst", file)
    check_writable(view, "dst")
    packed = view if view.is_packed else _core.allocate_like(view, view.device)
    _core.read_file(packed, file, _checked_offset(offset, file), _handles_signals())
    if packed is not view:
        _core.copy_now([(view, packed)])


def copy_to_file(file: str | PathLike[str] | int, src: Array, *, offset: int | None = 0) -> None:
    """Writes the bytes of `src`, an array on a GPU, in C order to a path or a descriptor from `offset` on.

    `offset=None` starts at a descriptor's position and advances it, as os.write() does.
    It creates a missing file, and keeps the other bytes of one that exists. Raises OSError.
    """
    view = _checked_view(src, "src", file)
    packed = view if view.is_packed else _core.allocate_like(view, view.device)
    if packed is not view:
        _core.copy_now([(packed, view)])
    _core.write_file(file, packed, _checked_offset(offset, file), _handles_signals())


def _handles_signals() -> bool:
    """Python runs handlers on the main thread only, so no other need take the GIL during a copy."""
    return threading.get_ident() == threading.main_thread().ident


def _checked_offset(offset: int | None, file: object) -> int | None:
    if offset is not None:
        return checked_count(offset, "offset")
    if not isinstance(file, int):
        raise ValueError("offset is None, but a path has no position; pass a number, or a descriptor")
    return None


def _checked_view(array: Array, name: str, file: object) -> View:
    if not isinstance(file, str | PathLike | int):
        raise TypeError(f"file is a {type(file).__name__}; pass a path, or the fileno() of a flushed file")
    view = view_of(array)
    if view.device is None:
        raise ValueError(f"{name} is on the host; pass an array on a GPU, or use Python's own files")
    return view
