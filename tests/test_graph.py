import pickle

import pytest

from core import InputError
from core.graph import HEAD_INPUTS, LOGITS, Graph, Input, Node, in_order, read_inputs

SMALL = Graph(12, 12, parallel_blocks=False, title="Small")


def test_names_are_parsed_once_and_stay_text():
    head, mlp = Node(" 08.10"), Node("MLP 3")
    assert (head, head.layer, head.head, mlp, mlp.is_head) == ("8.10", 8, 10, "mlp3", False)
    assert (head.input("v").node, head.input("v").kind, mlp.input("v")) == (head, "v", "mlp3")
    assert pickle.loads(pickle.dumps(Input("8.10.q"))).owner.head == 10


def test_nodes_are_ordered_and_indexed_as_they_are_computed():
    assert in_order(["mlp8", "8.10", "10.0", "8.9"]) == ["8.9", "8.10", "mlp8", "10.0"]
    assert in_order(SMALL.nodes) == SMALL.nodes
    assert [SMALL.index("mlp0"), SMALL.index("1.0"), SMALL.head_index("1.0")] == [12, 13, 12]
    with pytest.raises(InputError, match=r"Small has no 3\.12"):
        SMALL.index("3.12")


def test_the_graph_has_the_edges_that_the_field_counts():
    receivers = {node.input(kind) for node in SMALL.nodes for kind in HEAD_INPUTS} | {LOGITS}
    # The embedding sends one more edge to each receiver.
    assert len(SMALL.circuit(SMALL.nodes, receivers).edges) + len(receivers) == 32_491


def test_a_circuit_keeps_only_edges_that_run_forwards():
    circuit = SMALL.circuit(in_order(["3.0", "9.1"]), read_inputs("8.6.v, mlp9"))
    assert list(map(str, circuit.edges)) == ["3.0->8.6.v", "3.0->mlp9", "9.1->mlp9"]
    assert circuit.nodes == ["3.0", "8.6", "9.1", "mlp9"]
