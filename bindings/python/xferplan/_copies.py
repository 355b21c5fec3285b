"""Copies into arrays that exist."""

from types import SimpleNamespace
from typing import Any, TypeAlias

import numpy as np

from xferplan import _core
from xferplan._core import View
from xferplan._numbers import checked_device
from xferplan._transfers import Transfer
from xferplan._views import Array, check_writable, view_of

Pairs: TypeAlias = list[tuple[View, View]]

LISTS = (list, tuple)


def copy(dst: Array, src: Array) -> None:
    """Copies `src` into `dst`, of the same shape and dtype. Each may be on the host or on a GPU.

    Two lists of arrays are copied as one batch. The copy follows the pending work of the framework's
    current stream, and is complete on return.

    Raises ValueError for a mismatch of shape or a read-only destination, and TypeError for one of dtype.
    Nothing is written then.
    """
    move(_checked_pairs(dst, src))


def copy_async(dst: Array, src: Array) -> Transfer:
    """Queues what copy() does in the framework's current stream, whose later work sees the result.

    Until the transfer is done, the host must not write `src` or touch `dst`. The arrays are kept alive
    meanwhile, even if the transfer is dropped. Two host arrays are copied before the call returns.
    """
    pairs = _checked_pairs(dst, src)
    if not _core.is_captured(pairs):  # Freeing a DeviceArray would spoil the capture.
        _core.release_finished()
    on_host = _ready_host_pairs(pairs)
    transfer = Transfer(_core.start(pairs))
    _move_on_host(on_host)
    return transfer


def prepare(device: int | None = None) -> None:
    """Does now the set-up that a GPU's first copies would do, some of which waits for running kernels.

    `device` is the GPU, as CUDA counts them. By default, it is the current one.
    """
    _core.prepare(checked_device(device))


def move(pairs: Pairs) -> None:
    on_host = _ready_host_pairs(pairs)
    _core.copy_now(pairs)
    _move_on_host(on_host)
    _core.release_finished()


def _checked_pairs(dst: Array, src: Array) -> Pairs:
    if isinstance(dst, LISTS) and isinstance(src, LISTS):
        if len(dst) != len(src):
            raise ValueError(f"dst has {len(dst)} arrays and src has {len(src)}; give one source for each")
        pairs = [_checked_pair(dst[index], src[index], f"[{index}]") for index in range(len(dst))]
    else:
        pairs = [_checked_pair(dst, src, "")]
    if overlapped := _core.overlapped_sources(pairs):
        _core.await_turn(pairs)
    for index in overlapped:
        pairs[index] = (pairs[index][0], _snapshot(pairs[index][1]))
    return pairs


def _checked_pair(dst_array: Array, src_array: Array, place: str) -> tuple[View, View]:
    dst, src = view_of(dst_array), view_of(src_array)
    if dst.shape != src.shape:
        raise ValueError(
            f"dst{place} has shape {tuple(dst.shape)} and src{place} has {tuple(src.shape)}; "
            "reshape or broadcast one of them"
        )
    if dst.dtype != src.dtype:
        raise TypeError(
            f"dst{place} has dtype {dst.dtype} and src{place} has {src.dtype}; convert one of them first"
        )
    check_writable(dst, "dst" + place)
    return dst, src


def _snapshot(view: View) -> View:
    if view.device is None:
        return view_of(_raw_elements(view).copy())
    snapshot = _core.allocate_like(view, view.device)
    _core.copy_now([(snapshot, view)])
    return snapshot


def _ready_host_pairs(pairs: Pairs) -> Pairs:
    """Returns the host-to-host pairs, after waiting for the streams of the other pairs."""
    on_host = [(dst, src) for dst, src in pairs if dst.device is None and src.device is None]
    if on_host:
        _core.await_turn(pairs)
    return on_host


def _move_on_host(pairs: Pairs) -> None:
    """NumPy needs no GPU for it, and is faster with strides than CUDA."""
    for dst, src in pairs:
        if dst.itemsize > 0 and all(dst.shape):
            np.copyto(_raw_elements(dst), _raw_elements(src))


def _raw_elements(view: View) -> np.ndarray[Any, Any]:
    """A host array of any dtype, as NumPy can copy it."""
    interface = {
        "version": 3,
        "data": (view.address, view.read_only),
        "typestr": f"|V{view.itemsize}",
        "shape": tuple(view.shape),
        "strides": tuple(view.strides),
    }
    return np.asarray(SimpleNamespace(__array_interface__=interface))
