"""Sources, shards, duplicate groups and splits."""
