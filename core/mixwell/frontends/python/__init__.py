"""A user's own Python function as a model. Only `mixwell.sample` takes one: the service never runs it."""

from mixwell.frontends.python.model import PythonModel

__all__ = ["PythonModel"]
