"""Finds the problems of a cluster, for `status` and the daemon alike."""
