"""Carries plans out and keeps the journal. Sees platforms through protocols only."""
