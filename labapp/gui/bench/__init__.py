"""The Bench tab, and the editor of bench files."""
