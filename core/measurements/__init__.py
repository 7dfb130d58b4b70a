"""What can be asked of a model, as frozen data, and the results that come back."""

from .base import Measurement
from .edits import Edit
from .kinds import (
    Attribute,
    Continue,
    Evaluate,
    ForceEach,
    Lens,
    Neurons,
    NeuronTokens,
    Observe,
    Patterns,
    Probe,
    Promote,
    Routes,
)
from .patching import Hold, Patch, TokenMap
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
