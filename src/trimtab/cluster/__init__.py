"""One cluster, or a stack of them, to observe, plan on and change; and the election of who may."""
