"""The heads and edits that the paper names. Presets and comparisons read these; no verdict on a head does."""

from __future__ import annotations

from collections.abc import Iterable

from .edits import Edit
from .measurements import Patch
from .tasks.dataset import END, WRONG

CITATION = (
    'Merullo, Eickhoff and Pavlick, "Circuit Component Reuse Across Tasks in Transformer Language Models", ICLR 2024'
)

# GPT-2 Medium. The paper prints 13.14 for 13.13 in two places.
QUERIED_MOVERS = ("14.14", "15.14", "16.15", "17.4", "19.15")
MOVERS = ("14.14", "15.14", "16.15", "17.4", "18.5", "19.15")
INHIBITION = ("12.3", "13.4", "13.13")
NEGATIVE_MOVER = "19.1"
GATHERERS = ("11.6", "11.7", "12.15")
CAPITAL_MOVERS = ("14.7", "15.0", "16.2", "19.15", "20.6", "20.12", "21.12")
YEAR_READERS = ("7.2", "9.9", "11.1", "11.5", "13.12", "14.14")


def inputs(heads: Iterable[str], kind: str) -> tuple[str, ...]:
    return tuple(f"{head}.{kind}" for head in heads)


_TO_MOVERS = {"Logits": Patch(), "Movers' queries": Patch(inputs(QUERIED_MOVERS, "q"), END)}
# By task, on GPT-2 Medium.
STAGES = {
    "ioi": _TO_MOVERS | {"Inhibition heads' values": Patch(inputs(INHIBITION, "v"), "S2")},
    "colored-objects": _TO_MOVERS | {"Gatherers' values": Patch(inputs(GATHERERS, "v"), "OBJ2")},
    "greater-than": {
        "Logits": Patch(),
        "MLPs 17 to 23": Patch(tuple(f"mlp{layer}" for layer in range(17, 24)), END),
        "Year readers": Patch((*inputs(YEAR_READERS, "q"), "mlp14", "mlp15"), END),
    },
    "world-capitals": {"Logits": Patch(), "Movers' values": Patch(inputs(CAPITAL_MOVERS, "v"), "COUNTRY")},
}
SIDE_BRANCH = (Patch(), Patch(inputs([NEGATIVE_MOVER], "q"), END))
SIDE_BRANCH_TASKS = ("ioi", "colored-objects")

# On GPT-2 Medium and Colored Objects.
REPAIR = Edit("force", (*INHIBITION, NEGATIVE_MOVER), (WRONG,))
EDITS = {
    "The paper's repair": REPAIR,
    "Inhibition heads only": Edit("force", INHIBITION, (WRONG,)),
    "Negative mover only": Edit("force", (NEGATIVE_MOVER,), (WRONG,)),
    "Block gatherers: question": Edit("block", GATHERERS, ("QUESTION",)),
    "Block gatherers: object": Edit("block", GATHERERS, ("OBJ2",)),
    "Block gatherers: “color”": Edit("block", GATHERERS, ("COLOR",)),
    "Zero the gatherers": Edit("zero", GATHERERS),
}
