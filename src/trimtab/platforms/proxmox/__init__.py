"""Proxmox VE 8 and 9. docs/proxmox.md says what is read, and what it comes to mean."""
