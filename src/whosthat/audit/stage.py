"""The stage `colour-duplicates`: the groups that `whosthat audit` would find, for the splitter."""

import io

from PIL import Image

from whosthat.audit import matching
from whosthat.audit.groups import find_copies, identical
from whosthat.audit.signatures import Signature, signature_of
from whosthat.cache import FeatureCache
from whosthat.config.params import ColourParams
from whosthat.data.picture_split import write_groups
from whosthat.data.shards import Shards
from whosthat.fingerprint import fingerprint
from whosthat.storage import atomic_write
from whosthat.system import parallel_map, track
from whosthat.workspace import Workspace


def _signature(content: bytes) -> Signature:
    return signature_of(Image.open(io.BytesIO(content)))


def _signatures(pictures: Shards, cache: FeatureCache) -> list[Signature]:
    hashes = pictures.manifest["pixel_hash"].tolist()
    found = {key: Signature.from_arrays(key, entry) for key in hashes if (entry := cache.get(key))}
    new = {key: row for row, key in enumerate(hashes) if key not in found}
    made = parallel_map(_signature, (pictures.item(row).tobytes() for row in new.values()))
    for key, signature in zip(new, track(made, len(new), "Describing pictures"), strict=True):
        cache.put(key, signature.as_arrays())
        found[key] = signature
    return [found[key] for key in hashes]


def _near_copies(workspace: Workspace, pictures: Shards) -> list[list[int]]:
    """Candidates are sought among all, so that the groups are those of a cold run. Only new
    pictures are described, and only new pairs compared.
    """
    cache = FeatureCache(workspace.features, fingerprint(matching.__name__))
    found = find_copies(_signatures(pictures, cache), verdicts := cache.recall(workspace.pipeline))
    cache.remember(workspace.pipeline, verdicts)
    return found.groups


def group_duplicates(workspace: Workspace, params: ColourParams) -> None:
    pictures = Shards(workspace.data("pictures"))
    if params.pictures.copies == "exact":
        groups = identical(pictures.manifest["pixel_hash"]).joined()
    else:
        groups = _near_copies(workspace, pictures)
    with atomic_write(workspace.data("duplicates")) as (folder,):
        write_groups(folder, pictures.manifest, groups, pictures.digest)
    print(f"{sum(map(len, groups)):,} of {len(pictures):,} pictures have a copy.")
