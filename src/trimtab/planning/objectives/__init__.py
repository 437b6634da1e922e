"""What a plan is for, besides drains and repairs. One file for each objective."""
