"""The sizes past which a pipeline is refused."""

MAX_TEXT = 20_000_000
MAX_NESTING = 100
MAX_TASKS = 100_000
MAX_ITEMS = 100_000
MAX_USES_DEPTH = 32
MEMORY_ID = r"[a-z][a-z0-9_-]{0,63}"
