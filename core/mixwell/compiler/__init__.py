"""From an expression graph to machine code for the host CPU. `native` runs the passes in order."""

from mixwell.compiler import ops  # Registers the operations, which `graph` finds by name.

__all__ = ["ops"]
