"""From an expression graph to machine code for the host CPU."""
