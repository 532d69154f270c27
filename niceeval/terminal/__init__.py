"""Draws runs, attempts and comparisons as text for the terminal."""
