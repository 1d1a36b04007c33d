"""Choosing where `dvc push` and `dvc pull` go."""

from pathlib import Path
from urllib.parse import urlsplit

from whosthat.errors import WhosthatError
from whosthat.project.repository import dvc

NAME = "storage"


def _refuse_credentials(address: str) -> None:
    parts = urlsplit(address)
    # A secret may hold a slash, which hides it from `parts.password`. A bare SSH user is no secret.
    ssh_user = parts.scheme == "ssh" and parts.username and not parts.password
    if parts.scheme and (parts.query or ("@" in address and not ssh_user)):
        raise WhosthatError(
            "that address holds credentials, and .dvc/config goes into Git. Leave them out; set "
            "AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or use `dvc remote modify --local`."
        )


def set_remote(root: Path, url: str, endpoint: str | None) -> None:
    for address in (url, endpoint or ""):
        _refuse_credentials(address)
    if endpoint and urlsplit(url).scheme != "s3":
        raise WhosthatError("--endpoint goes with an s3:// address.")
    if not urlsplit(url).scheme:
        url = str(Path(url).expanduser().resolve())  # a clone elsewhere must find the same folder
    dvc(root, "remote", "add", "--quiet", "--default", "--force", "--", NAME, url)
    dvc(root, "remote", "modify", NAME, "verify", "true")  # check hashes after each download
    if endpoint:
        dvc(root, "remote", "modify", NAME, "endpointurl", endpoint)
