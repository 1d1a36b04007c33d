"""The silhouette report."""
