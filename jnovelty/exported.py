"""Where an export that 0.2 stored as a pickle looks for its class."""

from jnovelty.api.export import Export

__all__ = ["Export"]
