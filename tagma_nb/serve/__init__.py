"""Starting a pipeline's runs on a schedule, for a file that appears, or for a webhook."""

from .server import Server

__all__ = ["Server"]
