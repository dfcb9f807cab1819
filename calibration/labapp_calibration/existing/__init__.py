"""Readers for what a lab already has: camera stacks, meter logs and filter tables."""
