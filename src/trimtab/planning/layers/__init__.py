"""Two clusters as one: the hosts, and an inner cluster whose nodes are the hosts' guests."""
