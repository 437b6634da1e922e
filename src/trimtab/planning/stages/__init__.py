"""The stages of the planner's pipeline. Each narrows the request, and calls the rest to solve it."""
