"""A project's dependencies, installed from its own files so that its tests run with no set-up.

The host only reads those files (`python`, `node`). Installers run in sandboxes whose one door leads to `proxy`,
and what they leave is unpacked by `archive` into `cache`, to be mounted read-only. `building` ties these together.
"""
