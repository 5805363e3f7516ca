"""Imported by the fork server, so that each check process starts with the libraries loaded."""

from mixwell.analysis import effects, evaluations  # noqa: F401
from mixwell.data import read_table
from mixwell_service.checks import batches, datasets, process, questions, requests  # noqa: F401

read_table(b"a,b\n1,2\n", None)
