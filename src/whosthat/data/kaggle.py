"""One version of a public Kaggle data set. It needs no login."""

from pathlib import Path

from whosthat.errors import WhosthatError


def downloaded(handle: str) -> Path:
    """A folder in kagglehub's cache, which also resumes a cut download."""
    if "/versions/" not in handle:
        raise WhosthatError(f"pin the Kaggle set to one version, as in {handle}/versions/1.")
    import kagglehub  # takes a second, and the other sources do without it

    try:
        return Path(kagglehub.dataset_download(handle))
    except Exception as error:  # kagglehub passes on whatever its HTTP client or zipfile raises
        raise WhosthatError(
            f"could not download {handle} from Kaggle ({type(error).__name__}). "
            "Check your connection and your disk, or set WHOSTHAT_MIRROR."
        ) from error
