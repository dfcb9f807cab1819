"""Pure fits on arrays. Nothing here touches an instrument."""
