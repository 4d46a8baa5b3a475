"""Checks the numbers that callers pass in."""

import numpy as np
from numpy.typing import ArrayLike

from turnsight.bundle.graph import Floats
from turnsight.errors import InputError, first_line


def hidden_rows(hidden: ArrayLike, width: int) -> Floats:
    """One hidden state or several, as a matrix with a row for each."""
    rows = finite_floats(hidden, "the hidden state")
    if rows.ndim not in (1, 2):
        raise InputError(
            f"the hidden state has shape {list(rows.shape)}, not [{width}] or [n, {width}]; "
            "take the last layer at the last token: hidden_states[-1][0, -1]"
        )
    if rows.shape[-1] != width:
        raise InputError(f"the hidden state has width {rows.shape[-1]}, but this adapter takes {width}")
    return rows.reshape(-1, width)


def finite_floats(values: ArrayLike, what: str) -> Floats:
    try:
        array = np.asarray(values)
    except (TypeError, ValueError, RuntimeError) as error:  # the last is how a torch tensor declines
        raise InputError(f"{what} is not an array of numbers: {first_line(error)}") from error
    if array.dtype.kind not in "fiu":
        raise InputError(f"{what} must hold numbers, not {array.dtype.name}")
    with np.errstate(over="ignore"):
        floats = array.astype(np.float32)
    if not np.isfinite(floats).all():
        raise InputError(f"{what} holds NaN or infinite values")
    return floats
