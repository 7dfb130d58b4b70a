"""One short script for each page of the dashboard."""

from importlib import import_module

# Installed, `ui` makes the names that the pages import available.
import_module(f"{__name__.removesuffix('pages')}ui")
