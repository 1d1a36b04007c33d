"""What the commands do to a whole repository: run, share, repair, browse."""
