"""Imported by the process that stages are forked from. Nothing here may compute with torch:
OpenMP's threads do not survive a fork.
"""

import gc
from importlib import import_module

from whosthat import system

LIBRARIES = [
    "pandas",
    "pyarrow.parquet",
    "scipy.optimize",
    "torch",
    "timm",
    "transformers.models.siglip.modeling_siglip",
    "onnxscript",
    "matplotlib.figure",
    "mlflow.store.tracking.sqlalchemy_store",
    "mlflow.store.model_registry.sqlalchemy_store",
]

system.prepare_for_stages()
for library in LIBRARIES:
    import_module(library)
gc.freeze()  # a search for garbage would copy every page that the forks share
