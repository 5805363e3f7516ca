"""The endpoints. A function's name is its operation id, and its docstring its description."""
