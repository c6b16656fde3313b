"""The rules of each kind of council. Nothing here does I/O."""
