"""Drivers for agent programs."""
