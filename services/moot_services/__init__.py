"""What people touch: the API, the CLI, the local stack and the demo."""

from moot import collector

collector.relax()
