"""One file per model, and one catalogue."""
