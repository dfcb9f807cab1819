"""The dialog for frames from elsewhere."""
