"""Converted starting weights on disk, and their download."""

import errno
import hashlib
import sys
from pathlib import Path

from caffe.proto.caffe_pb2 import NetParameter

from sldnet.caffemodel import Caffemodel, write_caffemodel
from sldnet.errors import SldnetError
from sldnet.nets import Architecture, deploy_net, find_backbone
from sldnet.nets.backbones import needs_starting_weights
from sldnet.nets.solvers import starting_weights_path
from sldnet.pretrained.importing import Imported, import_weights

_NET_NAME = "sldnet starting weights"  # Tells our conversions from the user's files.


def starting_weights(backbone: str, source: Path | None = None) -> Path | None:
    """A checked .caffemodel to start from, or None for a backbone that starts from scratch.

    Without a `source` it is the file that the solvers name, which is downloaded when missing.
    """
    path = starting_weights_path(backbone)
    if source is not None:
        imported = import_weights(backbone, source)
        with source.open("rb") as file:
            digest = hashlib.file_digest(file, "sha256").hexdigest()
        path = path.with_stem(f"{backbone}-{digest[:12]}")
    elif not needs_starting_weights(backbone):
        return None
    elif path.exists():
        try:
            import_weights(backbone, path)
        except SldnetError as error:
            raise SldnetError(f"{error}; delete it to have it made again") from None
        return path
    else:
        imported = import_weights(backbone, download(backbone))
    save_starting_weights(imported, path)
    print(imported, file=sys.stderr)
    return path


def loadable_weights(backbone: str, source: Path | None = None) -> Path | None:
    """The same for `load_starting_weights`, which can do without a place for the conversion."""
    try:
        return starting_weights(backbone, source)
    except OSError as error:
        if error.errno not in (errno.EACCES, errno.EROFS, errno.ENOTDIR):
            raise
        return source or download(backbone)


def save_starting_weights(imported: Imported, path: Path) -> None:
    if path.exists() and not _is_conversion(path):
        raise SldnetError(f"{path}: exists, and is not an earlier import; move it away")
    data, *layers = deploy_net(Architecture(imported.backbone), []).layer
    filled = [layer for layer in layers if layer.name in imported.weights]
    write_caffemodel(path, NetParameter(name=_NET_NAME, layer=[data, *filled]), imported.weights)


def download(backbone: str) -> Path:
    """The backbone's public weights, in Hugging Face's cache."""
    from huggingface_hub import hf_hub_download  # Slow to import.

    checkpoint = find_backbone(backbone).checkpoint
    by_hand = f"`sldnet import-weights {backbone} FILE`"
    if not needs_starting_weights(backbone):
        raise SldnetError(f"{backbone} starts from scratch, so it needs no weights")
    if checkpoint is None:
        raise SldnetError(
            f"{backbone} has no weights that can be downloaded; give them to {by_hand}"
        )
    try:
        return Path(hf_hub_download(checkpoint, "model.safetensors"))
    except Exception as error:  # Its HTTP library, and so its errors, differ between versions.
        raise SldnetError(
            f"cannot download {checkpoint} ({str(error).partition(chr(10))[0]}); fetch its "
            f"model.safetensors from Hugging Face yourself, and run {by_hand}"
        ) from None


def _is_conversion(path: Path) -> bool:
    try:
        return Caffemodel(path).name == _NET_NAME
    except SldnetError:
        return False
