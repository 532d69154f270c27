"""The model gateway: it keeps the key out of the sandbox, and counts the tokens that pass."""
