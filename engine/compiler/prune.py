"""Dropping what no result and no write depends on."""

from __future__ import annotations

from toolkit.engine.tracing.graph import Graph, Node


def live_nodes(graph: Graph) -> list[Node]:
    """The nodes that must run, in order. Writes always do; unused reads need not."""
    wanted, live = set(graph.outputs), []
    for node in reversed(graph.nodes):
        if node.op.effects.writes or not wanted.isdisjoint(node.outputs):
            live.append(node)
            wanted.update(node.inputs)
    return live[::-1]
