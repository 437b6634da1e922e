"""trimtab keeps a cluster level and the right size."""
