"""Stan programs as models. The stanli library supplies the density; everything after it is ours."""

from mixwell.frontends.stan.check import check_program
from mixwell.frontends.stan.model import StanModel

__all__ = ["StanModel", "check_program"]
