"""The page of `whosthat audit`."""
