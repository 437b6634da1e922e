"""Works out causes: what each move is for, what a plan leaves undone, and what one workload may do."""
