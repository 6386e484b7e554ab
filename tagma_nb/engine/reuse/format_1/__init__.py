"""Comparing with the hashes that format 1 of the journal and the cache holds. Nothing here may change."""
