"""Scripted models behind the four wire formats, as strict as the real services. For the demo, tests and benchmarks."""

from moot_services.standin.script import Ask, Billed, Model, Say
from moot_services.standin.server import StandIn

__all__ = ["Ask", "Billed", "Model", "Say", "StandIn"]
