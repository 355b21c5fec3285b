"""Reads any library's array, and finds the stream in which its owner works on it."""

import mmap
import sys
import weakref
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache
from typing import Any, TypeAlias

import numpy as np

from xferplan import _core
from xferplan._core import View
from xferplan._dtypes import name_of

# Anything with DLPack or the buffer protocol, which type checkers cannot name before Python 3.12.
Array: TypeAlias = object

CPU = 1
CUDA = 2
LEGACY_STREAM = 1
_CUDA_MANAGED = 13

# Their arrays are immutable, but their version of DLPack has no read-only flag.
_IMMUTABLE_PACKAGES = {"jax", "jaxlib", "tensorflow"}


class LazySignError(BufferError, ValueError):
    """A tensor's memory does not hold its values. It can be caught as either base class."""


def view_of(array: Array) -> View:
    kind: type = type(array)
    return _reader_for(kind)(array)


def check_writable(view: View, name: str) -> None:
    if view.read_only:
        raise ValueError(f"{name} is read-only; pass a writable array, or use to_host() or to_device()")
    if view.may_overlap_itself:
        raise ValueError(f"{name} overlaps itself, with strides {tuple(view.strides)}; pass a plain array")


@lru_cache
def _reader_for(kind: type) -> Callable[[Any], View]:
    packages = {base.__module__.partition(".")[0] for base in kind.__mro__}
    if issubclass(kind, np.ndarray):
        return _read_numpy
    if packages & _IMMUTABLE_PACKAGES:
        return _read_immutable
    if not hasattr(kind, "__dlpack__"):
        return _read_buffer
    if "torch" in packages:
        return _read_torch
    return _read_cupy if "cupy" in packages else _read_dlpack


def _read_numpy(array: np.ndarray[Any, Any]) -> View:
    if array.dtype.hasobject:
        raise TypeError(f"dtype {array.dtype} holds references, not values; convert the array with astype()")
    return _core.view_of_numpy(array, _hold_on_memory(array))


def _hold_on_memory(array: np.ndarray[Any, Any]) -> list[object]:
    """Keeps an array's memory in place, which a reference to the array does not.

    resize(refcheck=False) ignores references, but not weak ones. And NumPy leaves the buffer under an array,
    such as the mapping of an np.memmap, free to be closed or resized unless someone else exports it.
    """
    holds: list[object] = [array]
    owner: Any = array
    while owner is not None:
        if isinstance(owner, np.ndarray):
            holds.append(weakref.ref(owner))
            owner = owner.base
        elif isinstance(owner, memoryview):
            owner = owner.obj
        elif isinstance(owner, mmap.mmap) and owner.closed:
            raise BufferError("the array has no memory, since its mapping is closed; copy before closing it")
        else:
            with suppress(TypeError, ValueError, BufferError):  # Not every owner is a buffer, e.g. a tensor.
                holds.append(memoryview(owner))
            break
    return holds


def _read_buffer(array: Any) -> View:
    try:
        buffer = memoryview(array)
    except TypeError:
        raise TypeError(
            f"{type(array).__name__} is no array; pass one that has DLPack or the buffer protocol"
        ) from None
    return _read_numpy(np.asarray(buffer))


def _read_dlpack(array: Any) -> View:
    """The owner makes the legacy default stream wait for its pending work."""
    on_gpu = array.__dlpack_device__()[0] in (CUDA, _CUDA_MANAGED)
    return _read_in_stream(array, LEGACY_STREAM if on_gpu else None)


def _read_in_stream(array: Any, stream: int | None) -> View:
    try:
        capsule = array.__dlpack__(stream=stream, max_version=(1, 1))
    except TypeError:  # An owner older than DLPack 1.0 rejects max_version.
        capsule = array.__dlpack__(stream=stream)
    return _core.view_of_capsule(capsule, stream or 0, name_of)


def _read_immutable(array: Any) -> View:
    view = _read_dlpack(array)
    view.read_only = True
    return view


def _read_cupy(array: Any) -> View:
    stream = sys.modules["cupy"].cuda.get_current_stream(array.data.device_id)
    return _read_in_stream(array, stream.ptr or LEGACY_STREAM)


def _read_torch(tensor: Any) -> View:
    if tensor.is_conj() or tensor.is_neg():
        raise LazySignError(
            "the tensor's sign is yet to be applied; call resolve_conj() or resolve_neg() on it"
        )
    try:
        # An export holds only the tensor, and `tensor.data = ...` or set_() would free its storage. Nothing
        # else can reach this alias to do so.
        alias = tensor.detach()
        view = _export_torch(alias)
        storage = alias.untyped_storage()
        start, size = storage.data_ptr(), storage.nbytes()
    except RuntimeError as error:  # PyTorch's refusal of sparse, nested, quantized and meta tensors.
        cause = str(error).partition("\n")[0]
        raise BufferError(f"PyTorch cannot export the tensor ({cause}); pass a plain, dense one") from error
    if not view.lies_within(start, size):
        raise BufferError(
            "the tensor has no memory for its elements, as after its storage was freed or shrunk; "
            "pass one that has"
        )
    return view


def _export_torch(tensor: Any) -> View:
    # The exchange API gives the current stream, and is much cheaper than __dlpack__().
    if api := getattr(type(tensor), "__dlpack_c_exchange_api__", None):
        return _core.view_by_exchange(tensor, api, name_of)
    if not tensor.is_cuda:
        return _read_in_stream(tensor, None)
    cuda = sys.modules["torch"].cuda
    with cuda.device(tensor.device):  # PyTorch 2.9 exports only from the current GPU.
        return _read_in_stream(tensor, cuda.current_stream().cuda_stream or LEGACY_STREAM)
