"""One cluster, or a stack of them, to observe, plan on and change; and who may change it now."""
