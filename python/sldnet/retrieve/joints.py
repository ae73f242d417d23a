"""Pose maps drawn from joints that the user brings: our JSON, or OpenPose's own output."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from sldnet.dataset import Sample, match_stem
from sldnet.dataset_check import raise_all
from sldnet.errors import SldnetError
from sldnet.files import read_json
from sldnet.retrieve.maps import Size, placement
from sldnet.retrieve.neighbours import Vector

GRID = (12, 8)
SPREAD = 1.0  # A joint's standard deviation, in cells.


class Joints:
    """The joints of each photo, as (x, y) in its pixels, with NaN for one that was not seen."""

    def __init__(self, source: Path, samples: Sequence[Sample]) -> None:
        errors: list[str] = []
        read = _read_openpose_folder if source.is_dir() else _read_table
        self._points = read(source, samples, errors)
        counts = sorted({len(points) for points in self._points.values()} - {0})
        if len(counts) > 1:
            errors.append(f"photos must have equally many joints, but have {counts}")
        raise_all(errors, source)
        if not any((points > 1).any() for points in self._points.values()):
            raise SldnetError(f"{source}: no joint has a coordinate above 1; give them in pixels")
        self._count = counts[0]

    def heat_maps(self, stem: str, size: Size) -> Vector:
        """A Gaussian around each joint of a photo of this size, as joints x GRID."""
        points = self._points[stem]
        if not len(points):
            return np.zeros((self._count, *GRID), np.float32)
        fine = 100  # The frame is this many times the grid, so that rounding does not matter.
        rows, columns = placement(size, (GRID[0] * fine, GRID[1] * fine))
        scale = (rows.stop - rows.start) / size[0]
        x, y = ((points * scale + (columns.start, rows.start)) / fine).T[..., None, None]
        cell_y, cell_x = np.indices(GRID) + 0.5
        maps = np.exp(-((cell_x - x) ** 2 + (cell_y - y) ** 2) / (2 * SPREAD**2))
        return np.asarray(np.nan_to_num(maps), np.float32)


def joint_files(source: Path, samples: Sequence[Sample]) -> list[Path]:
    return [_openpose_file(source, sample) for sample in samples] if source.is_dir() else [source]


def _read_table(path: Path, samples: Sequence[Sample], errors: list[str]) -> dict[str, Vector]:
    content = read_json(path)
    table = content.get("points_xy") if isinstance(content, dict) else None
    if not isinstance(table, dict):
        raise SldnetError(
            f'{path}: has no "points_xy" table of joints by photo; '
            "for OpenPose's output, name the folder that holds its files"
        )
    stems = {sample.stem: sample for sample in samples}
    entries = {match_stem(name, stems): entry for name, entry in table.items()}
    found = {}
    for stem in stems:
        try:
            pairs = [[None, None] if point is None else point for point in entries[stem]]
            found[stem] = _numbers(pairs).reshape(len(pairs), 2)
        except KeyError:
            errors.append(f"{stem}: is not listed; a photo with no joints needs an empty list")
        except (TypeError, ValueError):
            errors.append(f"{stem}: its joints are not a list of [x, y] or null")
    return found


def _read_openpose_folder(
    folder: Path, samples: Sequence[Sample], errors: list[str]
) -> dict[str, Vector]:
    found = {}
    for sample in samples:
        path = _openpose_file(folder, sample)
        try:
            found[sample.stem] = _surest_person(read_json(path)["people"])
        except FileNotFoundError:
            errors.append(f"{path}: missing; run OpenPose with --write_json on every photo")
        except SldnetError as error:
            errors.append(str(error))
        except (KeyError, TypeError, ValueError):
            errors.append(f'{path}: has no "people" with "pose_keypoints_2d" as x, y, confidence')
    return found


def _surest_person(people: Sequence[dict[str, Any]]) -> Vector:
    poses = [_numbers(person["pose_keypoints_2d"]).reshape(-1, 3) for person in people]
    pose = max(poses, key=lambda pose: pose[:, 2].sum(), default=np.zeros((0, 3), np.float32))
    return np.where(pose[:, 2:] > 0, pose[:, :2], np.float32(np.nan))


def _numbers(values: object) -> Vector:
    return np.array(values, np.float32)  # JSON's null becomes NaN.


def _openpose_file(folder: Path, sample: Sample) -> Path:
    return folder / f"{sample.stem}_keypoints.json"
