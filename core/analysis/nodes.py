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
