"""What a member can do during a turn."""
