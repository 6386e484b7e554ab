"""Asking a model directly, through pydantic-ai. Only `drivers` may be imported without that library."""
