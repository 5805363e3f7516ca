"""A client for the HTTP API. It imports nothing numerical."""

from mixwell_service.client.calls import Client
from mixwell_service.client.transport import ServiceError, Unreachable

__all__ = ["Client", "ServiceError", "Unreachable"]
