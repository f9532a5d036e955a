"""The arrays and notes that the native module returns."""

import logging
import warnings
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

ArrayAndNotes = tuple[ArrayLike, list[int], list[dict[str, Any]]]
"""An array's bytes, its shape, and the fields of each note that came with it."""
ImageAndNotes = tuple[Any, list[dict[str, Any]]]
"""The same for an array that the native module had the package allocate."""


@dataclass(frozen=True, kw_only=True)
class Note:
    """Something that was found in a scan, or chosen for it. Its words may change."""

    topic: str
    message: str
    is_warning: bool

    def __str__(self) -> str:
        return f"{'warning' if self.is_warning else self.topic:8} {self.message}"


def report(notes: Iterable[Note], stacklevel: int) -> None:
    """Logs each note, or warns of it. `stacklevel` counts from the caller."""
    for note in notes:
        if note.is_warning:
            warnings.warn(note.message, stacklevel=stacklevel + 1)
        else:
            logging.getLogger("larmor").info("%s", note)


def received(result: ArrayAndNotes, dtype: str, stacklevel: int = 2) -> NDArray[Any]:
    """The array, once its notes are reported."""
    values, shape, notes = result
    report((Note(**fields) for fields in notes), stacklevel + 1)
    return np.asarray(values).view(dtype).reshape(shape)
