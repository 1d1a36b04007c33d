"""Where a pipeline keeps its files, and how they get there."""
