"""The procedures that measure a bench, one module a step."""
