"""Resolving names, reading outputs, and turning values into text."""
