"""Streamlit pieces that the pages share."""

import sys
from pathlib import Path

# The dashboard's modules import `core` and `ui` from beside `app.py`, as Streamlit runs it, also once installed.
if (_root := str(Path(__file__).resolve().parent.parent)) not in sys.path:
    sys.path.append(_root)
