"""A job's data: named columns, from Python objects or files, and their stored form."""

from mixwell.data.column import Column, Data, Labels
from mixwell.data.files import read_table
from mixwell.data.objects import from_python
from mixwell.data.stored import decode, encode

__all__ = ["Column", "Data", "Labels", "decode", "encode", "from_python", "read_table"]
