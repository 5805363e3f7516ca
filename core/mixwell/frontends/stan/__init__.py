"""Stan programs as models. The stanli library evaluates the log density; Mixwell samples it."""

from mixwell.frontends.stan.check import check_program
from mixwell.frontends.stan.model import StanModel

__all__ = ["StanModel", "check_program"]
