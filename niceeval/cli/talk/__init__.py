"""The parts of `niceeval chat`."""
