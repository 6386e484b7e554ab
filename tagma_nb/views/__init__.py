"""Renders a pipeline or a run as SVG, static HTML, terminal output or a live widget."""
