"""HTTP around the daemon: its page, health, metrics and webhook."""
