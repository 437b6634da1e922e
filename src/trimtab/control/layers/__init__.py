"""Acts on hosts and on the cluster in their guests, through an ordinary operator for each."""
