"""Each function here sets up one contender for one kind of task, and returns its `Work`."""
