"""Members that are a maker's own coding agent, run headless in a sandbox.

    sandbox: CLI ── its only door ──> door ─> proxy ─> the provider      (screened, reserved, charged)
                                           └> mcp ───> Tooling           (the council's tools)

`turn` is the turn loop with one run of the CLI (a `session`) in place of one model call. A `Cli` knows one program's
command line, login and stream. The credential stays in the worker: the proxy puts it into each request.
"""
