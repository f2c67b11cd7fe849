"""Tasks: all that the training loop needs to know about an env."""
