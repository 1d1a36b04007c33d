"""The Great Expectations gate between the data and training."""
