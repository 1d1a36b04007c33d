"""MLflow as a view of the run records. The only importer of MLflow."""
