"""Parsing and checking requests, in processes apart from the API's.

The cost of a check does not follow from the size of its request, and parsing JSON holds Python's lock. In a
process of its own a check pauses nobody, and can be stopped when it takes too much time or memory.
"""
