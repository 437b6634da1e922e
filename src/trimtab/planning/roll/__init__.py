"""Plans a roll: which nodes are emptied together, and in what order."""
