"""Binding a pipeline to its inputs, functions and plugins, and the dry run."""
