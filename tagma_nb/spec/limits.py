"""The sizes past which a pipeline is refused."""

MAX_TEXT = 20_000_000
MAX_NESTING = 100
MAX_TASKS = 100_000
MAX_ITEMS = 100_000
MAX_USES_DEPTH = 32
MEMORY_ID = r"[a-z][a-z0-9_-]{0,63}"
FUNCTION_REFERENCE = r"(?:[\w.]+:)?[\w.]+|<\w+>"
"""`name`, `module:name`, or `<name>` for a function that was given as an object and that no name leads to."""
