"""The operations from which graphs are built. Each is defined once, and is exported here by that alone."""

# ruff: noqa: F403
from collections.abc import Sequence

from mixwell.compiler.graph import Node
from mixwell.compiler.ops.arithmetic import *
from mixwell.compiler.ops.elementwise import *
from mixwell.compiler.ops.exponentials import *
from mixwell.compiler.ops.indexing import *
from mixwell.compiler.ops.leaves import *
from mixwell.compiler.ops.logic import *
from mixwell.compiler.ops.matrices import *
from mixwell.compiler.ops.reductions import *
from mixwell.compiler.ops.slicing import *
from mixwell.compiler.ops.sparse import *
from mixwell.compiler.ops.special import *


def with_args(node: Node, args: Sequence[Node]) -> Node:
    """The same operation on other arguments of the same sizes, simplified anew."""
    if all(new is old for new, old in zip(args, node.args, strict=True)):
        return node
    return node.operation.rebuild(node, args)
