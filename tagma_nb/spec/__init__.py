"""From text to a checked, resolved, immutable pipeline. Nothing here runs anything."""
