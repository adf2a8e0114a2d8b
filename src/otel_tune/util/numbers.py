"""Plain numbers from the user's values, which may be NumPy's, or no numbers at all."""

import math
import numbers
from typing import Any


def as_float(value: Any) -> float | None:
    """None if it is no single number, or is too large for a float."""
    is_array = type(value).__module__ == "numpy" and type(value).__name__ == "ndarray"
    if is_array and value.shape == ():  # What `tensor.numpy()` makes of a loss.
        value = value.item()
    try:
        return float(value) if isinstance(value, numbers.Real) else None
    except (OverflowError, TypeError):
        return None


def finite(value: object) -> float | None:
    number = value if type(value) is float else as_float(value)
    return number if number is not None and math.isfinite(number) else None


def whole(value: object) -> int | None:
    return int(value) if isinstance(value, numbers.Integral) else None
