"""The state machine that decides what runs next. It has no I/O and no clock."""
