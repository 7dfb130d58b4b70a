"""The paper, as one client of the instrument: its presets, its claims, the lesson, and the plan for `cache/`."""
