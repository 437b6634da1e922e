"""The kinds of cause, by subject. Each file has a namesake in `text/sentences/`."""
