"""Which file each of COCO's `file_name`s means. Exports often keep the name but not the folder."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from sldnet.errors import SldnetError
from sldnet.files import normal
from sldnet.prepare.download import stays_inside
from sldnet.prepare.source import split_named_by


@dataclass(frozen=True)
class Listing:
    """A photo as a JSON file names it."""

    json_path: Path
    name: PurePosixPath
    split: str | None

    @classmethod
    def of(cls, json_path: Path, file_name: str, split: str | None) -> "Listing":
        name = PurePosixPath(file_name.replace("\\", "/"))
        is_relative = stays_inside(str(name)) and ":" not in name.parts[0]
        return cls(json_path, name if is_relative else PurePosixPath(name.name), split)

    def fit(self, photo: Path) -> tuple[bool, ...]:
        """The signs that a photo of the same name is this one, the strongest first."""
        return (
            normal(f"/{photo.as_posix()}").endswith(normal(f"/{self.name}")),
            photo.is_relative_to(self.json_path.parent),
            self.split is not None and _split_of(photo) == self.split,
        )


class PhotoFinder:
    """Gives each listing the file that fits it best, unless another listing has a better claim."""

    def __init__(self, photos: Iterable[Path], listings: Iterable[Listing]) -> None:
        namesakes: dict[str, list[Path]] = {}
        folders: set[str] = set()
        for photo in photos:
            namesakes.setdefault(normal(photo.name), []).append(photo)
            folders.add(normal(photo.parent.name))
        self._found: dict[Listing, list[Path]] = {}
        for listing in listings:
            candidates = namesakes.get(normal(listing.name.name), [])
            # If the folder that it names is here, a photo in any other is not the one.
            if (folder := normal(listing.name.parent.name)) and folder in folders:
                candidates = [p for p in candidates if normal(p.parent.name) == folder]
            self._found[listing] = _best(listing, candidates)
        self._drop_strays()
        self._claims: dict[Path, list[Listing]] = {}
        for listing, found in self._found.items():
            if len(found) == 1:
                self._claims.setdefault(found[0], []).append(listing)

    def has_shared_photo(self) -> bool:
        return any(
            sum(self._keeps(listing, photo) for listing in claims) > 1
            for photo, claims in self._claims.items()
        )

    def find(self, listing: Listing) -> Path:
        found, path, name = self._found[listing], listing.json_path, listing.name
        if len(found) > 1:
            raise SldnetError(f"{path}: {name} may be {found[0]} or {found[1]}; use --images")
        if not found or not self._keeps(listing, found[0]):
            raise SldnetError(f"{path}: lists {name}, but there is no such photo")
        return found[0]

    def _drop_strays(self) -> None:
        """If a file's photos lie in its split's folder, one in another split's is not its own."""
        at_home = {
            x.json_path
            for x, found in self._found.items()
            if x.split and x.split in map(_split_of, found)
        }
        for x, found in self._found.items():
            if x.json_path in at_home and len(x.name.parts) == 1:
                found[:] = [photo for photo in found if _split_of(photo) in (None, x.split)]

    def _keeps(self, listing: Listing, photo: Path) -> bool:
        return not any(_yields(listing, rival, photo) for rival in self._claims[photo])


def _best(listing: Listing, namesakes: Sequence[Path]) -> list[Path]:
    if len(namesakes) < 2:
        return list(namesakes)
    fits = {photo: listing.fit(photo) for photo in namesakes}
    best = max(fits.values())
    found = [photo for photo, fit in fits.items() if fit == best]
    if len(found) == 1:
        return found
    return [photo for photo in found if not _is_imported(photo)] or found


def _yields(listing: Listing, rival: Listing, photo: Path) -> bool:
    """Two JSON files may list one photo. Two names for one photo are a sign that one is lost."""
    if listing == rival:
        return False
    ours, theirs = listing.fit(photo), rival.fit(photo)
    return ours < theirs or (ours == theirs and not ours[0] and listing.name != rival.name)


def _split_of(photo: Path) -> str | None:
    return split_named_by(Path(photo.parent.name))


def _is_imported(photo: Path) -> bool:
    """Whether it lies in a dataset folder, as the copies from an earlier import do."""
    return any((f / "labels.txt").exists() and (f / "masks").is_dir() for f in photo.parents)
