"""The Acquire tab."""
