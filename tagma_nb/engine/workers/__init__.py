"""What runs in a worker process, and what is sent to it. Its imports are few, so that a worker starts quickly."""
