"""Deciding which results a resume, a rerun or the cache may keep."""
