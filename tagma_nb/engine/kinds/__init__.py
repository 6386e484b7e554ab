"""What each kind of task does in one attempt. Each is given a `TaskContext`, and fills in its result or raises."""
