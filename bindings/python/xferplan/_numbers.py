"""Checks the numbers that C++ takes."""

import operator
from numbers import Integral
from typing import SupportsIndex


def checked_count(value: int, name: str, least: int = 0) -> int:
    if not isinstance(value, SupportsIndex):
        raise TypeError(f"{name} is {value!r}; give a whole number")
    count = operator.index(value)
    if not least <= count < 2**63:
        raise ValueError(f"{name} is {count}; give a number from {least} to 2**63 - 1")
    return count


def checked_device(device: int | None) -> int | None:
    if device is not None and not (isinstance(device, Integral) and 0 <= device < 2**31):
        raise ValueError(f"device is {device!r}; give the GPU's number, from 0 on")
    return device
