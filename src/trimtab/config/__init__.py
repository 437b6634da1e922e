"""The one settings value, and the readers that produce it."""
