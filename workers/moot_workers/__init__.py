"""What runs on a worker: turns, model calls, tools, sandboxes and evidence."""

from moot import collector

collector.relax()
