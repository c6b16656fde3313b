"""One member's turn: model calls and tools, each step committed."""
