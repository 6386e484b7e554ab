"""The console's pages. Each is a list of parts: HTML, a form or one of our widgets."""
