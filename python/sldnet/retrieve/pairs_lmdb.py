"""The pairs LMDB that the PairData layer reads. layers/messages.proto defines its format."""

import hashlib
import itertools
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

import lmdb
from caffe.proto import caffe_pb2
from google.protobuf.message import DecodeError

from sldnet.console import progress
from sldnet.dataset import Dataset, mirrored_labels
from sldnet.errors import SldnetError
from sldnet.files import atomic_folder
from sldnet.retrieve.records import MAX_AREA, encode
from sldnet.retrieve.search import Search
from sldnet.retrieve.sources import checksum, sample_files
from sldnet.threads import thread_map

FORMAT_VERSION = 1
HEADER_KEY = b"header"
RECORDS_PER_COMMIT = 32  # LMDB keeps a transaction's pages in memory.


def solver_pairs(dataset_name: str) -> Path:
    """Where the committed solvers look for a dataset's pairs."""
    return Path("data", dataset_name, "pairs.lmdb")


def build_pairs(dataset: Dataset, path: Path, search: Search) -> bool:
    """Brings the LMDB of a checked dataset up to date. Returns whether it searched anew."""
    header = _header(dataset, search)
    old = read_header(path) if _holds_anything(path) else None
    if old == header:
        return False
    is_current = old is not None and all(
        getattr(old, name) == getattr(header, name)
        for name in ("format_version", "fingerprint", "descriptor_name")
    )
    with atomic_folder(path, replace=old is not None) as fresh:
        # A dataset that has only moved keeps its exemplars, so that a resumed run stays exact.
        records = read_records(path) if is_current else _records(dataset, search, fresh)
        try:
            _write(fresh, header, records)
        except lmdb.Error as error:
            raise SldnetError(f"{path}: cannot be written; is the disk full? ({error})") from None
    return not is_current


def read_header(path: Path) -> caffe_pb2.PairsHeader:
    with _reading(path) as transaction:
        header = caffe_pb2.PairsHeader.FromString(transaction.get(HEADER_KEY, b""))
    if not header.fingerprint:
        raise _not_ours(path)
    return header


def read_records(path: Path) -> Iterator[caffe_pb2.PairRecord]:
    count = read_header(path).count
    # Opening it afresh for each stretch keeps the pages already read out of our memory.
    for start in range(0, count, RECORDS_PER_COMMIT):
        with _reading(path) as transaction:
            indices = range(start, min(start + RECORDS_PER_COMMIT, count))
            values = [transaction.get(_key(index)) for index in indices]
        yield from map(caffe_pb2.PairRecord.FromString, values)


def _header(dataset: Dataset, search: Search) -> caffe_pb2.PairsHeader:
    samples = dataset.split("train")
    header = caffe_pb2.PairsHeader(
        format_version=FORMAT_VERSION,
        label=dataset.labels,
        mirrored_label=mirrored_labels(dataset.labels),
        count=len(samples),
    )

    def add_sources(paths: Iterable[Path]) -> None:
        for path in paths:
            source = header.source.add(path=os.fsencode(path.relative_to(dataset.folder)))
            if path.is_dir():
                source.size = sum(not entry.name.startswith(".") for entry in path.iterdir())
            elif path.exists():
                source.size, source.crc32 = path.stat().st_size, checksum(path)

    add_sources(sample_files(samples))
    header.fingerprint = hashlib.sha256(header.SerializeToString()).hexdigest()
    # How the lists are spelt and where the folder lies make no difference to the records.
    add_sources(_what_decides_the_split(dataset))
    header.dataset = _as_text(dataset.name)
    header.dataset_folder = _as_text(dataset.folder)
    header.descriptor_name = search.name(samples)
    return header


def _what_decides_the_split(dataset: Dataset) -> Iterator[Path]:
    """The lists, whether they exist or not, and the folders where a new photo would count."""
    yield from (dataset.folder / name for name in ("labels.txt", "train.txt"))
    if not (dataset.folder / "train.txt").exists():
        yield from (dataset.folder / name for name in ("val.txt", "test.txt"))
        parents = {s.photo_path.parent for samples in dataset.splits.values() for s in samples}
        yield from sorted(parents | {dataset.folder / "images"})


def _records(dataset: Dataset, search: Search, scratch: Path) -> Iterator[caffe_pb2.PairRecord]:
    samples = dataset.split("train")
    pairs = search.pairs(samples, scratch)
    encoded = progress(thread_map(encode, samples), "Storing", len(samples))
    for index, (photo, mask) in enumerate(encoded):
        yield caffe_pb2.PairRecord(
            stem=os.fsencode(samples[index].stem),
            photo=photo,
            mask=mask,
            exemplar_key=_key(pairs.exemplars[index]).decode(),
            alpha=pairs.alphas[index],
        )


def _write(
    folder: Path, header: caffe_pb2.PairsHeader, records: Iterable[caffe_pb2.PairRecord]
) -> None:
    entries = itertools.chain(
        ((_key(index), record.SerializeToString()) for index, record in enumerate(records)),
        [(HEADER_KEY, header.SerializeToString())],
    )
    room = (header.count + 8) * 5 * MAX_AREA  # Address space only: the file grows as needed.
    with lmdb.open(str(folder), map_size=room, lock=False, sync=False) as database:
        while batch := list(itertools.islice(entries, RECORDS_PER_COMMIT)):
            with database.begin(write=True) as transaction:
                transaction.cursor().putmulti(batch, append=True)


@contextmanager
def _reading(path: Path) -> Iterator[lmdb.Transaction]:
    if not _holds_anything(path):
        raise SldnetError(f"{path}: there are no pairs here; run tools/build_pairs_lmdb.py first")
    if not path.is_dir() or {entry.name for entry in path.iterdir()} - {"data.mdb", "lock.mdb"}:
        raise _not_ours(path)
    try:
        with lmdb.open(str(path), readonly=True, lock=False, readahead=False) as database:
            size = (database.info()["last_pgno"] + 1) * database.stat()["psize"]
            if (path / "data.mdb").stat().st_size < size:  # Reading on would end in SIGBUS.
                raise SldnetError(f"{path}: is cut short; remove it, and build it again")
            with database.begin() as transaction:
                yield transaction
    except (lmdb.Error, DecodeError):
        raise _not_ours(path) from None


def _holds_anything(path: Path) -> bool:
    return any(path.iterdir()) if path.is_dir() else path.exists()


def _not_ours(path: Path) -> SldnetError:
    return SldnetError(f"{path}: is damaged, or holds more than a pairs LMDB does; move it away")


def _key(index: int) -> bytes:
    return b"%08d" % index


def _as_text(path: Path | str) -> str:
    return os.fsencode(path).decode(errors="replace")  # Protobuf's strings must be UTF-8.
