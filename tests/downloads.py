"""Small files in the layouts that datasets are downloaded in.

Each writer returns the masks that an importer must find, by stem.
"""

import io
from pathlib import Path

import h5py
import numpy as np
import scipy.io
from PIL import Image

LABEL_TABLES = Path(__file__).parents[1] / "data" / "labels"
HEIGHT, WIDTH = 60, 40


def table(name):
    return (LABEL_TABLES / f"{name}.txt").read_text().splitlines()


def encoded(pixels, kind):
    file = io.BytesIO()
    Image.fromarray(pixels).save(file, kind)
    return np.frombuffer(file.getvalue(), np.uint8)


def scene(seed, label_count):
    """A photo, its 400 superpixels (more than a byte holds) and their classes, all from 0."""
    rng = np.random.default_rng(seed)
    superpixels = np.arange(400).reshape(20, 20).repeat(HEIGHT // 20, 0).repeat(WIDTH // 20, 1)
    classes = rng.integers(label_count, size=400)
    photo = rng.integers(256, size=(label_count, 3), dtype=np.uint8)[classes[superpixels]]
    return photo, superpixels, classes


class Cell(list):
    """A MATLAB cell array. A plain list of dicts is a struct array."""


def save_v73(path, variables):
    """As `save -v7.3` does: HDF5 after a 512-byte header, with every array transposed."""

    def references(file, values):
        made = [put(file, file["#refs#"], None, value).ref for value in values]
        return np.array(made, h5py.ref_dtype)[:, None]

    def put(file, parent, name, value):
        name = name or f"r{next(names)}"
        if isinstance(value, Cell):
            node, kind = parent.create_dataset(name, data=references(file, value)), "cell"
        elif isinstance(value, list):
            node, kind = parent.create_group(name), "struct"
            for key in value[0]:
                node.create_dataset(key, data=references(file, [row[key] for row in value]))
        elif isinstance(value, dict):
            node, kind = parent.create_group(name), "struct"
            for key, field in value.items():
                put(file, node, key, field)
        elif isinstance(value, str):
            codes = np.array([[ord(character)] for character in value], np.uint16)
            node, kind = parent.create_dataset(name, data=codes), "char"
        else:
            node = parent.create_dataset(name, data=np.atleast_2d(value).T)
            kind = {"float64": "double", "float32": "single"}.get(node.dtype.name, node.dtype.name)
        node.attrs["MATLAB_class"] = np.bytes_(kind)
        return node

    names = iter(range(10**6, 0, -1))  # So that the order in #refs# is not the photos' order.
    with h5py.File(path, "w", userblock_size=512) as file:
        file.create_group("#refs#")
        for name, value in variables.items():
            put(file, file, name, value)
    with path.open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\x00\x02IM")


def save_v5(path, variables):
    def convert(value):
        if isinstance(value, Cell):
            return np.array(value, object)
        if isinstance(value, list):
            rows = [tuple(map(convert, row.values())) for row in value]
            return np.array(rows, [(key, object) for key in value[0]])
        if isinstance(value, dict):
            return {key: convert(field) for key, field in value.items()}
        return value

    scipy.io.savemat(path, convert(variables))


def write_cfpd(folder, count=12):
    labels, records, masks = table("cfpd"), Cell(), {}
    (folder / "image").mkdir(parents=True)
    for index in range(count):
        stem = str(100 + 7 * index)
        photo, superpixels, classes = scene(index, len(labels))
        Image.fromarray(photo).save(folder / "image" / f"{stem}.jpg")
        records.append(
            {
                "img_name": f"{stem}.jpg",
                "segmentation": superpixels.astype(np.float32),
                "category_label": classes[:, None] + 1.0,
                "color_label": np.ones((400, 1)),
            }
        )
        masks[stem] = classes[superpixels]
    variables = {"fashion_dataset": records, "all_category_name": Cell(labels)}
    save_v73(folder / "fashon_parsing_data.mat", variables)
    return masks


def write_fashionista(folder, name, save, count, test_index):
    """`name` is fashionista or refined-fashionista, and `save` is save_v5 or save_v73."""
    labels, truths, masks = table(name), [], {}
    for position in range(count):
        photo, superpixels, classes = scene(position, len(labels))
        masks[f"{position + 1:06}"] = mask = classes[superpixels].astype(np.uint8)
        annotation = {
            "superpixel_map": encoded((superpixels + 1).astype(np.uint16), "PNG"),
            "superpixel_labels": classes + 1.0,
            "labels": Cell(labels),
        }
        if name == "refined-fashionista":
            annotation = encoded(np.dstack([mask, mask * 0, mask * 0]), "PNG")
        image = encoded(photo[..., 0] if position == 1 else photo, "JPEG")  # One is grey.
        truths.append({"index": position + 1.0, "image": image, "annotation": annotation})
    variables = {"truths": truths, "test_index": np.array(test_index, float)}
    folder.mkdir(parents=True)
    if name == "fashionista":
        save(folder / "fashionista_v0.2.1.mat", variables)
    else:
        save(folder / "fashionista-v1.0.mat", variables | {"labels": Cell(labels)})
    return masks
