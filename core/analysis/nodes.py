"""A model's nodes as the rows of a table."""

from __future__ import annotations

from collections.abc import Iterable

import pandas as pd

from ..graph import Node


def node_table(nodes: Iterable[str]) -> pd.DataFrame:
    """Each node's layer and head (missing for an MLP), indexed by its name."""
    listed = list(map(Node, nodes))
    columns = {"layer": [node.layer for node in listed], "head": pd.array([node.head for node in listed], "Int64")}
    return pd.DataFrame(columns, index=pd.Index(listed, name="component", dtype=str))


def with_layer_and_head(table: pd.DataFrame) -> pd.DataFrame:
    """A spreadsheet or pandas reads the head 8.10 as the number 8.1, so its two parts get columns of their own."""
    table = table.copy()
    if "component" in table and "layer" not in table:
        parts, after = node_table(table["component"]), list(table.columns).index("component") + 1
        for name in ("head", "layer"):
            table.insert(after, name, parts[name].array)
    return table
