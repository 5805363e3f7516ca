"""Stan programs as models. The stanli library evaluates the log density; Mixwell samples it."""

from mixwell.frontends.stan.check import check_program, read_source
from mixwell.frontends.stan.model import StanModel
from mixwell.frontends.stan.prior import prior_program

__all__ = ["StanModel", "check_program", "prior_program", "read_source"]
