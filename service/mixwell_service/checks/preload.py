"""Imported by the fork server, so that each check process starts with the libraries and grammars loaded."""

from mixwell.analysis import effects, evaluations  # noqa: F401
from mixwell.data import read_table
from mixwell.engine.prepare import check
from mixwell.frontends import stan  # noqa: F401
from mixwell.schema.limits import Limits
from mixwell.schema.spec import FitSpec, Formula
from mixwell_service.checks import batches, datasets, process, questions, requests  # noqa: F401

check(FitSpec(model=Formula(formula="y ~ x")), read_table(b"x,y\n1,2\n2,1\n3,5\n", None), Limits())
