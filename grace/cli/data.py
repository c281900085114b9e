"""`grace data import` and `grace data fetch`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from grace.cli.options import BENCHMARKS, AsJson, BenchmarkName, PoolSample, Sample
from grace.cli.output import print_result

app = typer.Typer(help="Turn a benchmark into record files.", no_args_is_help=True)


def _make_paths_option(description: str) -> Any:
    return typer.Option(metavar="PATH", help=f"{description} A file, directory or archive; repeat for more.")


Out = Annotated[Path, typer.Option(metavar="DIR", help="Where train.jsonl and test.jsonl go.")]
Seed = Annotated[int, typer.Option(metavar="N", help="The seed of the sample.")]
Images = Annotated[list[Path] | None, _make_paths_option("Photos that you have.")]
Captions = Annotated[list[Path] | None, _make_paths_option("Captions, as COCO's JSON or PICa's TSV.")]
Tags = Annotated[list[Path] | None, _make_paths_option("Tags, as PICa's TSV.")]
SceneGraphs = Annotated[list[Path] | None, _make_paths_option("GQA's scene graphs.")]
Features = Annotated[
    list[Path] | None, _make_paths_option("Bottom-up features, as TSV, .npy, .npz or GQA's HDF5.")
]
Overwrite = Annotated[
    bool, typer.Option("--overwrite", help="Replace record files that are not an import of this benchmark.")
]

_FIELD_NAMES = {
    "image": "found",
    "caption": "with a caption",
    "objects": "with objects",
    "features": "with features",
}


def _describe_summary(summary: dict[str, Any]) -> str:
    if "corpus" in summary:
        return f"{summary['path']}: {summary['lines']:,} lines. Give it to --knowledge."
    return "\n".join(map(_describe_file, summary["files"].values()))


def _describe_file(file: dict[str, Any]) -> str:
    counts = ", ".join(
        f"{count:,} {_FIELD_NAMES[field]}"
        for field, count in file["photos_with"].items()
        if count or field == "image"
    )
    return f"{file['path']}: {file['questions']:,} questions on {file['photos']:,} photos ({counts})"


@app.command("import")
def import_command(
    benchmark: BenchmarkName,
    directory: Annotated[
        Path, typer.Argument(metavar="DIRECTORY", help="The official files, archived or not.")
    ],
    out: Out,
    sample: Sample = None,
    pool_sample: PoolSample = None,
    seed: Seed = 0,
    images: Images = None,
    captions: Captions = None,
    tags: Tags = None,
    scene_graphs: SceneGraphs = None,
    features: Features = None,
    overwrite: Overwrite = False,
    as_json: AsJson = False,
) -> None:
    """Write record files from a benchmark's official files."""
    from grace.datasets.importing import import_benchmark

    summary = import_benchmark(
        benchmark,
        directory,
        out,
        sample=sample,
        pool_sample=pool_sample,
        seed=seed,
        images=images or (),
        captions=captions or (),
        tags=tags or (),
        scene_graphs=scene_graphs or (),
        features=features or (),
        overwrite=overwrite,
    )
    print_result(summary, as_json, _describe_summary)


@app.command("fetch")
def fetch_command(
    benchmark: Annotated[str, typer.Argument(metavar="BENCHMARK", help=f"{BENCHMARKS}; or wikitext-2.")],
    out: Out,
    sample: Sample = None,
    pool_sample: PoolSample = None,
    seed: Seed = 0,
    photos: Annotated[
        str,
        typer.Option(
            metavar="WHICH",
            help="needed (only the questions' COCO photos; GQA has one archive), archives or none.",
        ),
    ] = "needed",
    workers: Annotated[int, typer.Option(metavar="N", help="Photos to download at a time.")] = 8,
    mirror: Annotated[
        str | None, typer.Option(metavar="URL", help="A server that has the files under their own names.")
    ] = None,
    addresses: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A YAML file of other addresses and checksums.")
    ] = None,
    images: Images = None,
    captions: Captions = None,
    tags: Tags = None,
    scene_graphs: SceneGraphs = None,
    features: Features = None,
    overwrite: Overwrite = False,
    as_json: AsJson = False,
) -> None:
    """Download a benchmark and import it. Run it again to resume."""
    from grace.datasets.importing import fetch_benchmark

    summary = fetch_benchmark(
        benchmark,
        out,
        sample=sample,
        pool_sample=pool_sample,
        seed=seed,
        images=images or (),
        captions=captions or (),
        tags=tags or (),
        scene_graphs=scene_graphs or (),
        features=features or (),
        overwrite=overwrite,
        photos=photos,
        workers=workers,
        mirror=mirror,
        addresses=addresses,
    )
    print_result(summary, as_json, _describe_summary)
