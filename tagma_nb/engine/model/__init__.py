"""What a run is made of: step ids, statuses, events, state and results."""
