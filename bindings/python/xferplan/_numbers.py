"""Checks the numbers that C++ takes."""

import operator


def checked_count(value: int, name: str, least: int = 0) -> int:
    count = operator.index(value)
    if not least <= count < 2**63:
        raise ValueError(f"{name} is {count}; give a number from {least} to 2**63 - 1")
    return count
