"""A pipeline or a run, as a picture, a page, lines in a terminal or a live widget."""
