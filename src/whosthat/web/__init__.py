"""The page behind `whosthat serve`."""
