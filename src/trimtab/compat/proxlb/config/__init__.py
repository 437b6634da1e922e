"""Translates ProxLB's config files into settings. docs/proxlb.md lists every key."""
