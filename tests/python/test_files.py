"""copy_from_file() and copy_to_file()."""

import os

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
