"""Benchmarks as record files: `grace data import` and `grace data fetch`."""

from pathlib import Path
from typing import Any

from grace.core.errors import ConfigError
from grace.core.files import PathLike
from grace.datasets.addresses import Addresses, load_addresses
from grace.datasets.attachments import Attachments, Paths, build_inventories
from grace.datasets.benchmarks import BENCHMARKS, Benchmark, find_benchmark
from grace.datasets.destination import Destination
from grace.datasets.download import DownloadError
from grace.datasets.fetching import fetch_files, fetch_photos
from grace.datasets.importer import Importer
from grace.datasets.inventory import Inventory
from grace.datasets.wikitext import WIKITEXT, write_wikitext

PHOTO_CHOICES = ("needed", "archives", "none")
MAX_WORKERS = 64


def import_benchmark(
    benchmark: str,
    folder: PathLike,
    out: PathLike,
    *,
    sample: int | None = None,
    seed: int = 0,
    pool_sample: int | None = None,
    images: Paths = (),
    captions: Paths = (),
    tags: Paths = (),
    scene_graphs: Paths = (),
    features: Paths = (),
    overwrite: bool = False,
) -> dict[str, Any]:
    """Convert a benchmark's official files to record files. `docs/benchmarks.md` describes the formats.

    Args:
        benchmark: One of `BENCHMARKS`.
        folder: The directory that holds the official files, at any depth, archived or not.
        out: The output directory, for `train.jsonl` and `test.jsonl`.
        sample: The number of questions to keep per split. The default is all.
        seed: Seeds the samples.
        pool_sample: Overrides `sample` for the pool.
        images: Directories or archives to search for photos, besides `folder`.
        captions: Caption files, in COCO's JSON or PICa's TSV format.
        tags: Tag files, in PICa's TSV format.
        scene_graphs: GQA's scene graph files.
        features: Bottom-up feature files.
        overwrite: Replace record files that are not an unchanged import of this benchmark.

    Returns:
        `{"benchmark", "files", "missing_files"}`, where `files` maps each written split to its `path` and
        counts.

    Raises:
        ConfigError: An option is invalid.
        InputError: An input file is missing or malformed.
        StorageError: `out` is locked, is not writable, or has files that may not be replaced.
    """
    spec = find_benchmark(benchmark)
    attachments = Attachments(
        spec.collection, captions=captions, tags=tags, scene_graphs=scene_graphs, features=features
    )
    destination = Destination(out, benchmark, overwrite=overwrite)
    importer = Importer(spec, destination, attachments, sample=sample, pool_sample=pool_sample, seed=seed)
    photo_inventories, official = build_inventories(images), Inventory(Path(folder).resolve())
    with destination.lock():
        importer.read_splits(official)
        importer.find_photos([*photo_inventories, official])
        return importer.write_splits()


def fetch_benchmark(
    benchmark: str,
    out: PathLike,
    *,
    sample: int | None = None,
    seed: int = 0,
    pool_sample: int | None = None,
    images: Paths = (),
    captions: Paths = (),
    tags: Paths = (),
    scene_graphs: Paths = (),
    features: Paths = (),
    overwrite: bool = False,
    photos: str = "needed",
    workers: int = 8,
    mirror: str | None = None,
    addresses: PathLike | None = None,
) -> dict[str, Any]:
    """Download the files of a benchmark that `out` lacks, then import it.

    Args:
        benchmark: One of `BENCHMARKS`, or `wikitext-2`.
        out: The output directory.
        sample: As in `import_benchmark`.
        seed: As in `import_benchmark`.
        pool_sample: As in `import_benchmark`.
        images: Directories or archives of photos that need not be downloaded.
        captions: As in `import_benchmark`.
        tags: As in `import_benchmark`.
        scene_graphs: As in `import_benchmark`.
        features: As in `import_benchmark`.
        overwrite: As in `import_benchmark`.
        photos: `needed` (COCO's photos individually), `archives` or `none`.
        workers: The number of concurrent photo downloads.
        mirror: A base URL that serves every file under its own name.
        addresses: A YAML file of other URLs and checksums.

    Returns:
        The summary of `import_benchmark` or, for `wikitext-2`, `{"corpus", "path", "lines"}`.

    Raises:
        DownloadError: A download failed. If only photos failed, the record files are written first.
        GraceError: As in `import_benchmark`.
    """
    if benchmark not in (known_names := (*BENCHMARKS, WIKITEXT)):
        raise ConfigError(f"{benchmark!r} cannot be fetched. Choose one of: {', '.join(known_names)}.")
    if photos not in PHOTO_CHOICES:
        raise ConfigError(f"--photos is {photos!r}. Choose one of: {', '.join(PHOTO_CHOICES)}.")
    if not 1 <= workers <= MAX_WORKERS:
        raise ConfigError(f"--workers is {workers}. Give a number from 1 to {MAX_WORKERS}.")
    urls = load_addresses(addresses, mirror)
    destination = Destination(out, benchmark, overwrite=overwrite)
    if benchmark == WIKITEXT:
        if any((sample, pool_sample, images, captions, tags, scene_graphs, features)):
            raise ConfigError(f"{WIKITEXT} is text, with no questions or photos. Leave out their options.")
        return _fetch_wikitext(urls, destination)

    spec = find_benchmark(benchmark)
    attachments = Attachments(
        spec.collection, captions=captions, tags=tags, scene_graphs=scene_graphs, features=features
    )
    importer = Importer(spec, destination, attachments, sample=sample, pool_sample=pool_sample, seed=seed)
    photo_inventories = build_inventories(images)
    with destination.lock():
        destination.check_replaceable(["train.jsonl", "test.jsonl"])
        official = _fetch_questions(spec, urls, destination.official)
        importer.read_splits(official)
        missing = importer.find_photos([*photo_inventories, official])
        try:
            if missing and photos != "none":
                _fetch_photos(importer, missing, urls, destination, workers if photos == "needed" else None)
        except DownloadError as error:
            importer.write_splits()
            raise DownloadError(
                f"{error}\nThe record files in {destination.path} are written, and serve for scoring."
            ) from error
        return importer.write_splits()


def _fetch_photos(
    importer: Importer, missing: list[str], urls: Addresses, destination: Destination, workers: int | None
) -> None:
    """Download COCO's photos individually if `workers` is given, and otherwise download archives."""
    directories = {path.rpartition("/")[0] or "gqa" for path in missing}
    try:
        if workers and "gqa" not in directories:
            fetch_photos(urls.coco_photos, missing, destination.images, workers)
        else:
            archives = [address for name, address in urls.photo_archives.items() if name in directories]
            fetch_files(archives, destination.official)
    finally:
        missing = importer.find_photos([Inventory(destination.official)])
    if missing:
        raise DownloadError(
            f"The archives in {destination.official} lack {len(missing):,} of the photos. "
            f"Place them as {destination.images / missing[0]} and so on, or give --images."
        )


def _fetch_questions(spec: Benchmark, urls: Addresses, directory: Path) -> Inventory:
    """Download the question files, skipping any archive whose contents are already in `directory`."""
    pending = list(urls.files[spec.name])
    if directory.is_dir():
        present = Inventory(directory)
        pending = [address for address in pending if present.find_missing(address.contents)]
    fetch_files(pending, directory)
    inventory = Inventory(directory)
    inventory.require_files(
        [name for split in ("test", "train") for name in spec.splits[split].files],
        "Place the official files there, or check the addresses.",
    )
    return inventory


def _fetch_wikitext(urls: Addresses, destination: Destination) -> dict[str, Any]:
    name, pending = f"{WIKITEXT}.txt", urls.files[WIKITEXT]
    with destination.lock():
        destination.check_replaceable([name])
        fetch_files(pending, destination.official)
        with destination.track_output(name) as path:
            line_count = write_wikitext([destination.official / address.name for address in pending], path)
    return {"corpus": WIKITEXT, "path": str(path), "lines": line_count}
