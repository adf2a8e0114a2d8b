"""Plain numbers from the user's values, which may be NumPy's, or no numbers at all."""

import math
import numbers


def finite(value: object) -> float | None:
    if type(value) is float or isinstance(value, numbers.Real):
        return float(value) if math.isfinite(value) else None
    return None


def whole(value: object) -> int | None:
    return int(value) if isinstance(value, numbers.Integral) else None
