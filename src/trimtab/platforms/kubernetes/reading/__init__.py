"""From the API to small values, and from those to a Snapshot. Only reader.py and lists.py do I/O."""
