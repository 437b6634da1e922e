"""All contact with outside systems."""
