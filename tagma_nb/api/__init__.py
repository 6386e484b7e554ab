"""The objects that users hold: a `Pipeline` and its `Run`s."""
