"""The files of a stored result: which of them are ours, and whether they are whole.

A finished result lists its files with their sizes and stamps. A check reads only the files whose stamp
has changed since, so it is quick for a result that was left alone and thorough for a copy.
"""

import json
import re
import uuid
from typing import Any

import google_crc32c
import numpy as np

from dpc_dask.errors import DamagedRecordError, DpcError
from dpc_dask.store.files import PARTIAL, files_at, overlapped
from dpc_dask.store.records import DONE
from dpc_dask.store.zarr_records import METADATA, ZarrStore

_LIST = "contents"  # the folder of the model that holds the list
_MODEL_FILE = r"model/([^/]+/)?zarr\.json|model/[^/]+/[^/]+/(zarr\.json|c\.0)"


def chunk_is_whole(data: bytes) -> bool:
    content, checksum = np.frombuffer(data, np.uint8)[:-4], int.from_bytes(data[-4:], "little")
    return len(content) > 0 and google_crc32c.value(content) == checksum


def check_token(root: str, token: str | None) -> None:
    if token is None:
        return
    try:
        metadata = files_at(root).read(f"{root}/{METADATA}")
    except FileNotFoundError:
        metadata = b""
    if token.encode() not in metadata:
        raise DpcError(f"The result {root} was replaced or removed after it was opened. Open it again.")


def seal(root: str) -> dict[str, Any]:
    """List a draft's files in its model. Gives the attributes that the checks need."""
    files = files_at(root)
    listing = {name: facts for name, facts in files.walk(root).items() if not name.endswith(PARTIAL)}
    listing.pop(METADATA, None)
    model, text = ZarrStore(f"{root}/model"), np.dtypes.StringDType()
    model.create(_LIST)
    record = {
        "path": np.array(list(listing), text),
        "size": np.array([size for size, _ in listing.values()], np.int64),
        "stamp": np.array([stamp for _, stamp in listing.values()], text),
    }
    model.put(f"{_LIST}/{DONE}", record)
    nodes = [name for name in listing if name.endswith(METADATA) and not name.startswith("model/")]
    members = {name.removesuffix(f"/{METADATA}"): _metadata_checksum(f"{root}/{name}") for name in nodes}
    return {"token": uuid.uuid4().hex, "members": dict(sorted(members.items()))}


def _metadata_checksum(path: str) -> int:
    """Of what decides how chunks are decoded. Attributes are free for users to add to."""
    metadata = json.loads(files_at(path).read(path))
    decisive = [metadata.get(key) for key in ("shape", "data_type", "chunk_grid", "codecs")]
    return google_crc32c.value(json.dumps(decisive, sort_keys=True).encode())


def metadata_is_whole(root: str, member: str, attributes: dict[str, Any]) -> bool:
    try:
        return _metadata_checksum(f"{root}/{member}/{METADATA}") == attributes["members"][member]
    except (FileNotFoundError, ValueError):
        return False


def foreign_files(root: str, attributes: dict[str, Any]) -> list[str]:
    """The files under `root` that the result with these attributes did not write."""
    names = sorted(files_at(root).walk(root))
    members = "|".join(map(re.escape, attributes.get("members", ())))
    ours = re.compile(rf"zarr\.json|{_MODEL_FILE}|({members})/(zarr\.json|c/\d+)")
    return [name for name in names if not ours.fullmatch(name)]


def damaged_files(root: str, attributes: dict[str, Any]) -> list[str]:
    """The files that are missing or corrupt. Without their list, nothing can be vouched for."""
    files, model = files_at(root), ZarrStore(f"{root}/model")
    found = files.walk(root)
    try:
        record = model.get(f"{_LIST}/{DONE}")
        listed = list(zip(*(record[field].tolist() for field in ("path", "size", "stamp")), strict=True))
    except DamagedRecordError:
        return sorted(found)

    def is_whole(name: str) -> bool:
        parent = name.rpartition("/")[0]
        if name not in found:
            return False
        if parent in attributes["members"]:
            return metadata_is_whole(root, parent, attributes)
        if not name.startswith("model/"):
            return chunk_is_whole(files.read(f"{root}/{name}"))
        return parent.count("/") < 2 or model.is_whole(parent.removeprefix("model/"))

    touched = [name for name, size, stamp in listed if found.get(name) != (size, stamp)]
    return [name for name, whole in zip(touched, overlapped(is_whole, touched), strict=True) if not whole]
