"""What can be asked of a model, as frozen data, and the results that come back."""

from .edits import Edit
from .kinds import (
    Attribute,
    Continue,
    Evaluate,
    ForceEach,
    Hold,
    Measurement,
    Observe,
    Patch,
    Patterns,
    Probe,
    Promote,
    Routes,
)
from .results import Request, Result, Rows, join_rows

__all__ = [
    "Attribute",
    "Continue",
    "Edit",
    "Evaluate",
    "ForceEach",
    "Hold",
    "Measurement",
    "Observe",
    "Patch",
    "Patterns",
    "Probe",
    "Promote",
    "Request",
    "Result",
    "Routes",
    "Rows",
    "join_rows",
]
