"""Says why: what a plan leaves undone, what one workload may do, and what would be if."""
