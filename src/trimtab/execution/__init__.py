"""Carries a plan out, with the journal always a step ahead. Sees platforms through protocols only."""
