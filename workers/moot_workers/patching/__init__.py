"""From the pen-holder's edits to a patch for the user's own files, and back."""
