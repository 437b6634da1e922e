"""Gets a replacement onto the planned node: by prediction, soft taints or an admission webhook."""
