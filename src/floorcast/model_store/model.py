"""Seals a version of a model, and checks and loads one."""

import hashlib
import json
import shutil
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from floorcast.atomic import draft_in, flush_to_disk
from floorcast.auction import Auction
from floorcast.errors import ModelError
from floorcast.features._vocabulary import Vocabulary
from floorcast.model_store.bidders import BidderModel, BidderTraits
from floorcast.model_store.climb import Climb
from floorcast.model_store.engine import EmbeddedEngine, Engine
from floorcast.model_store.manifest import (
    BIDDER_LITERT_FILE,
    BIDDER_TRAITS_FILE,
    CLIMB_FILE,
    FORMAT_VERSION,
    LITERT_FILE,
    MANIFEST_FILE,
    REVENUE_CURVE_FILE,
    VOCABULARY_FILE,
    Manifest,
)
from floorcast.model_store.revenue_curve import RevenueCurve
from floorcast.model_store.versions import publish, version_folder, wanted_versions
from floorcast.settings import Settings


@dataclass(frozen=True)
class Model:
    folder: Path
    manifest: Manifest
    vocabulary: Vocabulary
    engine: Engine
    revenue_curve: RevenueCurve | None = None
    bidders: BidderModel | None = None
    climb: Climb | None = None

    @property
    def version(self) -> str:
        return self.folder.name

    @property
    def fingerprint(self) -> str:
        """Tells models apart even where a version number has been used again."""
        return self.manifest.checksums[LITERT_FILE][:16]


def load_latest(
    models: Path,
    auction: Auction,
    settings: Settings,
    on_skip: Callable[[ModelError], None] = lambda error: None,
) -> Model | None:
    """The pinned or newest whole version, or None if there is no version at all.

    Raises ModelError if there are versions but none loads.
    """
    faults = []
    for version in wanted_versions(models, auction, settings):
        try:
            model = load_model(version_folder(models, auction, version), auction)
        except ModelError as error:
            faults.append(error)
        else:
            for fault in faults:
                on_skip(fault)
            return model
    if faults:
        raise faults[0]
    return None


def read_manifest(folder: Path) -> Manifest:
    try:
        document = json.loads((folder / MANIFEST_FILE).read_bytes())
        if document["format_version"] > FORMAT_VERSION:
            raise ModelError(f"{folder}: written by a newer floorcast; upgrade to read it")
        stated = document.pop("checksum", None)
        if (stated or document["format_version"] != 1) and stated != _digest(document):
            raise ValueError("the checksum differs")
        return Manifest.model_validate(document)
    except OSError as error:
        raise ModelError(f"{folder}: cannot read {MANIFEST_FILE}: {error.strerror}") from None
    except ValueError, LookupError, TypeError, RecursionError:
        raise ModelError(f"{folder}: {MANIFEST_FILE} is damaged") from None


def load_model(folder: Path, auction: Auction) -> Model:
    """Check every file of a version, load it and warm it up. Raises ModelError."""
    manifest = read_manifest(folder)
    if manifest.auction is not auction:
        raise ModelError(f"{folder}: this is a model of {manifest.auction}-price auctions")
    try:
        for name, expected in manifest.checksums.items():
            if checksum(folder / name) != expected:
                raise ModelError(f"{folder}: {name} is damaged or only partly copied")
        vocabulary = Vocabulary(manifest.columns, np.load(folder / VOCABULARY_FILE))
        measured = REVENUE_CURVE_FILE in manifest.checksums
        revenue_curve = (
            _load_arrays(RevenueCurve, folder / REVENUE_CURVE_FILE) if measured else None
        )
        engine = EmbeddedEngine((folder / LITERT_FILE).read_bytes())
        curves = engine.curves(np.zeros((1, len(manifest.columns)), np.int32))
        bidders = _load_bidders(folder, manifest)
        climb = Climb.load(folder / CLIMB_FILE) if CLIMB_FILE in manifest.checksums else None
    except OSError as error:
        raise ModelError(f"{folder}: cannot read {error.filename}: {error.strerror}") from None
    except (ValueError, LookupError, RuntimeError) as error:
        raise ModelError(f"{folder}: cannot be loaded: {error}") from None
    shape = (1, len(manifest.curves), len(manifest.ticks))
    if curves.shape != shape or not np.isfinite(curves).all():
        raise ModelError(f"{folder}: its curves are not what its manifest describes")
    return Model(folder, manifest, vocabulary, engine, revenue_curve, bidders, climb)


def _load_bidders(folder: Path, manifest: Manifest) -> BidderModel | None:
    if BIDDER_TRAITS_FILE not in manifest.checksums:
        return None
    engine = EmbeddedEngine((folder / BIDDER_LITERT_FILE).read_bytes())
    bidders = BidderModel(_load_arrays(BidderTraits, folder / BIDDER_TRAITS_FILE), engine)
    output = engine.curves(np.zeros((1, len(manifest.columns)), np.int32))
    if output.shape[1:] != bidders.shape or not np.isfinite(output).all():
        raise ValueError(f"its bidders are not those of {BIDDER_TRAITS_FILE}")
    return bidders


def save_arrays[Arrays: (RevenueCurve, BidderTraits)](arrays: Arrays, path: Path) -> None:
    np.savez(path, **arrays._asdict())


def _load_arrays[Arrays: (RevenueCurve, BidderTraits)](kind: type[Arrays], path: Path) -> Arrays:
    with np.load(path) as arrays:
        return kind(*(arrays[name] for name in kind._fields))


def seal(draft: Path, manifest: Manifest) -> None:
    """Finish a draft version by writing its manifest, with the checksums of its files."""
    files = sorted(path for path in draft.rglob("*") if path.is_file())
    checksums = {path.relative_to(draft).as_posix(): checksum(path) for path in files}
    document = manifest.model_dump(mode="json") | {"checksums": checksums}
    sealed = document | {"checksum": _digest(document)}
    (draft / MANIFEST_FILE).write_text(json.dumps(sealed, indent=1))
    for path in (*files, draft / MANIFEST_FILE):
        flush_to_disk(path)


def publish_with_climb(model: Model, climb: Climb) -> Model:
    """Publish a copy of a version that differs only in its climb, as the next version."""
    models, auction = model.folder.parents[1], model.manifest.auction
    with draft_in(models) as draft:
        shutil.copytree(model.folder, draft)
        (draft / MANIFEST_FILE).unlink()
        climb.save(draft / CLIMB_FILE)
        seal(draft, model.manifest.model_copy(update={"format_version": FORMAT_VERSION}))
        return load_model(publish(draft, models, auction), auction)


def _digest(document: object) -> str:
    """Of the values alone, so that a tool may lay the file out anew."""
    return hashlib.sha256(json.dumps(document, sort_keys=True).encode()).hexdigest()


def checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
