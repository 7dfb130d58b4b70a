"""The built-in tasks, users' own pairs, and their tokenisation."""

from .colored_objects import COLORED_OBJECTS
from .greater_than import GREATER_THAN
from .ioi import IOI, IOI_ABC
from .registry import DEFAULT_OTHER, DEFAULT_TASK, TASKS, task_named
from .world_capitals import WORLD_CAPITALS

__all__ = [
    "COLORED_OBJECTS",
    "DEFAULT_OTHER",
    "DEFAULT_TASK",
    "GREATER_THAN",
    "IOI",
    "IOI_ABC",
    "TASKS",
    "WORLD_CAPITALS",
    "task_named",
]
