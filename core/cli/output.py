"""What a command prints: one JSON object or text for people, and notes on standard error."""

from __future__ import annotations

import json
import math
import sys
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import pandas as pd

Output = tuple[dict[str, Any], str]


def _plain(value: Any) -> Any:
    """Plain JSON values, with null for what is not a number."""
    import numpy as np
    import pandas as pd

    if isinstance(value, pd.DataFrame):
        return _plain(value.to_dict("records"))
    if isinstance(value, dict):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_plain, value))
    value = value.item() if isinstance(value, np.generic) else value
    return None if isinstance(value, float) and not math.isfinite(value) else value


def as_json(data: dict[str, Any]) -> str:
    return json.dumps(_plain(data), allow_nan=False)


def as_text(table: pd.DataFrame, digits: int = 1) -> str:
    return table.to_string(index=False, float_format=f"{{:.{digits}f}}".format, na_rep="-")


def warn(*notes: str | None) -> None:
    for note in filter(None, notes):
        print(f"note: {note}", file=sys.stderr)
