"""copy_from_file() and copy_to_file()."""

import contextlib
import os
import signal
import socket
import threading
import tty
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import xferplan
from support import LARGE, Placed, assert_same, noise


@pytest.mark.parametrize(
    "select", [lambda a: a, lambda a: a.T[::2], lambda a: a[:0]], ids=["whole", "part", "none"]
)
def test_files_hold_the_elements_in_c_order(gpu, tmp_path, select):
    file = tmp_path / "array"
    file.write_bytes(b"header")
    values = noise((30, 50), "f4")
    xferplan.copy_to_file(file, Placed("gpu", values).view(select), offset=6)
    assert file.read_bytes() == b"header" + select(values).tobytes()

    expected = np.zeros_like(values)
    dst = Placed("gpu", expected)
    xferplan.copy_from_file(dst.view(select), str(file), offset=6)
    select(expected)[...] = select(values)
    assert_same(dst.values(), expected)


def test_a_large_array_through_a_descriptor(gpu, tmp_path):
    values = noise(LARGE)
    dst = xferplan.to_device(np.zeros_like(values))
    with open(tmp_path / "array", "w+b") as file:
        xferplan.copy_to_file(file.fileno(), xferplan.to_device(values))
        xferplan.copy_from_file(dst, file.fileno())
    assert_same(xferplan.to_host(dst), values)


@pytest.mark.parametrize("mode", ["wb", "ab"])
def test_arrays_at_the_current_position_follow_each_other(gpu, tmp_path, mode):
    arrays = [noise(1000), noise(0), noise(LARGE)]
    with open(tmp_path / "arrays", mode, buffering=0) as file:
        file.write(b"header")
        for values in arrays:
            xferplan.copy_to_file(file.fileno(), xferplan.to_device(values), offset=None)
        file.write(b"end")
    with open(tmp_path / "arrays", "rb", buffering=0) as file:
        assert file.read(6) == b"header"
        for values in arrays:
            dst = xferplan.to_device(np.zeros_like(values))
            xferplan.copy_from_file(dst, file.fileno(), offset=None)
            assert_same(xferplan.to_host(dst), values)
        assert file.read() == b"end"
    with pytest.raises(ValueError, match="a path has no position"):
        xferplan.copy_to_file(tmp_path / "arrays", dst, offset=None)


@pytest.fixture(params=["pipe", "nonblocking pipe", "socket", "nonblocking socket", "terminal", "fifo"])
def ends(request, tmp_path):
    """What to read from, what to write to, and the offset for both."""
    if request.param == "fifo":
        os.mkfifo(tmp_path / "fifo")
        yield tmp_path / "fifo", tmp_path / "fifo", 0
        return
    if request.param == "terminal":
        pair = os.openpty()
        tty.setraw(pair[1])
    else:
        pair = os.pipe() if "pipe" in request.param else [end.detach() for end in socket.socketpair()]
    for end in pair:
        os.set_blocking(end, "nonblocking" not in request.param)
    yield *pair, None
    for end in pair:
        os.close(end)


@contextlib.contextmanager
def ctrl_c_soon(handler):
    """Another thread takes the signal, so that it interrupts no system call of the copy."""
    usual = signal.signal(signal.SIGINT, handler)
    timer = threading.Timer(0.05, signal.raise_signal, [signal.SIGINT])
    try:
        timer.start()
        yield
    finally:
        timer.join()
        signal.signal(signal.SIGINT, usual)


@pytest.mark.parametrize("reads", [True, False], ids=["read", "write"])
def test_ctrl_c_ends_a_stalled_copy(gpu, tmp_path, ends, reads):
    source, sink, offset = ends
    values = noise(4 << 20)
    array = xferplan.to_device(values)
    copy, arguments = (
        (xferplan.copy_from_file, (array, source)) if reads else (xferplan.copy_to_file, (sink, array))
    )
    with pytest.raises(KeyboardInterrupt), ctrl_c_soon(signal.default_int_handler):
        copy(*arguments, offset=offset)
    xferplan.copy_to_file(tmp_path / "next", array)
    assert_same(np.fromfile(tmp_path / "next", np.uint8), values)


@pytest.mark.parametrize("reads", [True, False], ids=["read", "write"])
def test_a_copy_goes_on_after_a_handler_that_does_not_raise(gpu, ends, reads):
    source, sink, offset = ends
    values = noise((2 << 20) + 1)
    src, dst = xferplan.to_device(values), xferplan.to_device(np.zeros_like(values))
    steps = [
        lambda: xferplan.copy_from_file(dst, source, offset=offset),
        lambda: xferplan.copy_to_file(sink, src, offset=offset),
    ]
    ours, peers = steps if reads else steps[::-1]
    # Only the handler starts the peer, so it must run during the copy.
    with ThreadPoolExecutor(1) as pool, ctrl_c_soon(lambda *_: pool.submit(peers)):
        ours()
    assert_same(xferplan.to_host(dst), values)


def test_file_errors_are_pythons_own(gpu, tmp_path):
    dst = xferplan.to_device(np.zeros(10))
    with pytest.raises(FileNotFoundError, match="missing"):
        xferplan.copy_from_file(dst, tmp_path / os.fsdecode(b"missing\xff"))
    with pytest.raises(IsADirectoryError):
        xferplan.copy_to_file(tmp_path, dst)
    (tmp_path / "short").write_bytes(bytes(79))
    with pytest.raises(EOFError, match="79"):
        xferplan.copy_from_file(dst, tmp_path / "short")
    with pytest.raises(ValueError, match="offset is -1"):
        xferplan.copy_from_file(dst, tmp_path / "short", offset=-1)
    with pytest.raises(ValueError, match="dst is read-only"):
        xferplan.copy_from_file(
            Placed("gpu", np.zeros(1)).view(lambda a: np.broadcast_to(a, 1)), tmp_path / "short"
        )


def test_a_refused_call_creates_no_file(tmp_path):
    with pytest.raises(ValueError, match="src is on the host"):
        xferplan.copy_to_file(tmp_path / "array", np.zeros(3))
    assert not (tmp_path / "array").exists()
    with open(os.devnull, "wb") as file, pytest.raises(TypeError, match="fileno"):
        xferplan.copy_to_file(file, np.zeros(3))
