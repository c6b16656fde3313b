"""The implementation council: from an accepted plan to a patch that Moot has tested."""
