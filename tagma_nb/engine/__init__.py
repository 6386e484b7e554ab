"""A run: the scheduler, one task's life, hooks, gates and events."""
