"""What can be asked of a model, as frozen data, and the results that come back."""

from .edits import Edit
from .kinds import (
    Attribute,
    Continue,
    Evaluate,
    ForceEach,
    Hold,
    Lens,
    Measurement,
    Neurons,
    NeuronTokens,
    Observe,
    Patch,
    Patterns,
    Probe,
    Promote,
    Routes,
    TokenMap,
)
from .results import Request, Result, Rows, join_rows

__all__ = [
    "Attribute",
    "Continue",
    "Edit",
    "Evaluate",
    "ForceEach",
    "Hold",
    "Lens",
    "Measurement",
    "NeuronTokens",
    "Neurons",
    "Observe",
    "Patch",
    "Patterns",
    "Probe",
    "Promote",
    "Request",
    "Result",
    "Routes",
    "Rows",
    "TokenMap",
    "join_rows",
]
