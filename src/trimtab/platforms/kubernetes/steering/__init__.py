"""Gets a replacement onto the planned node, by an admission webhook or by soft taints."""
