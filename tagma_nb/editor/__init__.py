"""Editing a pipeline's text by pointing, by typing or by asking a model. The text is the only state."""

from .editor import Editor

__all__ = ["Editor"]
