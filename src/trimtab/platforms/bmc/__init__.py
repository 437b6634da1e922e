"""Baseboard management controllers: they tell whether a host has power, and switch it on, never off."""
