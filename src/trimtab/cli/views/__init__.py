"""Values as lines for people and documents for scripts. Nothing here prints."""
