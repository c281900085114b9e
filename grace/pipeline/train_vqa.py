"""The `train-vqa` stage: a classic VQA model, trained under an objective, answers the test questions."""

from typing import TYPE_CHECKING, Any

from grace.core.cache import Cache
from grace.core.config import Config, Settings, merge_flags
from grace.core.config.objectives import ObjectiveFactory, get_objective_cache_key
from grace.core.files import PathLike, hash_values, write_json, write_jsonl
from grace.core.records import write_records
from grace.evaluation.submissions import format_submission
from grace.perception.records import PerceivedRecords, perceive_split, update_perception
from grace.prompting.stems import Stemmer
from grace.runs.directory import DEFAULT_RUN, RunDirectory
from grace.runs.inputs import RunInputs
from grace.text.embeddings import TextEncoder
from grace.text.groups import Lexicon

if TYPE_CHECKING:
    from grace.debias.trained_vqa import TrainedVqa

_CANDIDATE_COUNT = 5


def train_vqa(
    train: PathLike,
    test: PathLike | None = None,
    *,
    model: str | None = None,
    loss: str | ObjectiveFactory | None = None,
    gamma: float | None = None,
    css: bool | None = None,
    run: PathLike = DEFAULT_RUN,
    config: PathLike | None = None,
    settings: Settings | None = None,
) -> dict[str, Any]:
    """Trains a VQA model and answers the test questions. `evaluate` scores the run.

    Args:
        train: The training records.
        test: The questions. Without it, they are taken out of `train`, as in `build_graphs`.
        model: Overrides `vqa.model`.
        loss: Overrides `vqa.loss`: an objective's name, or anything that `register_objective` accepts.
        gamma: Overrides `vqa.gamma`.
        css: Overrides `vqa.css`.
        run: The run directory.
        config: A shipped config or a YAML file.
        settings: Overrides by dotted key.

    Returns:
        A summary with the record counts, the model and the objective.

    Raises:
        GraceError: The settings or the records are invalid, or the training diverged.
    """
    run_directory, cache = RunDirectory(run), Cache()
    flags = {"vqa.model": model, "vqa.loss": loss, "vqa.gamma": gamma, "vqa.css": css}
    run_config = run_directory.resolve_config("train-vqa", config, merge_flags(settings, flags))
    objective_key, lexicon = get_objective_cache_key(run_config.vqa.loss), Lexicon.load(run_config.groups)
    inputs = RunInputs.load(run_directory, train, test, run_config)
    with run_directory.lock(create=True):
        encoder = TextEncoder(run_config.encoder, cache, device=run_config.device)
        perceiving = update_perception(run_config, image_encoders=())  # These models read none.
        pool, questions = inputs.perceive(
            lambda records, hashes: perceive_split(records, perceiving, cache, hashes)
        )
        models = pool.revisions | {run_config.encoder: encoder.files.revision}
        stage_inputs = {
            "records": inputs.compute_hash(pool, questions),
            "word_lists": hash_values(lexicon.model_dump()),
            "models": hash_values(models, *objective_key),
        }
        may_reuse = (run_directory / "predictions.json").exists()
        record = run_directory.reuse_stage("train-vqa", run_config, stage_inputs) if may_reuse else None
        if record is None:
            run_directory.begin_stage("train-vqa")
            files = _train_and_answer(run_directory, run_config, pool, questions, encoder, cache)
            write_json(run_directory / "groups.json", lexicon.model_dump(mode="json"))
            input_files, summary = inputs.save(run_directory.path)
            summary |= run_config.vqa.model_dump(include={"model", "loss", "gamma", "css"})
            files += [*input_files, "groups.json"]
            record = run_directory.finish_stage(
                "train-vqa", run_config, files=files, inputs=stage_inputs, models=models, summary=summary
            )
        inputs.sources.save(run_directory / "sources.json")
    return record.summary


def _train_and_answer(
    run_directory: RunDirectory,
    config: Config,
    pool: PerceivedRecords,
    test: PerceivedRecords,
    encoder: TextEncoder,
    cache: Cache,
) -> list[str]:
    """Returns the names of the files written."""
    from grace.debias.trained_vqa import fit_vqa

    trained = fit_vqa(
        pool.records,
        config.vqa,
        encoder,
        cache,
        detected=pool.detected,
        device=config.device,
        seed=config.seed,
    )
    predictions = trained.predict(test.records, detected=test.detected, top=_CANDIDATE_COUNT)
    stemmer = Stemmer(pool.records)
    answers = {r.id: trained.answers[i] for r, i in zip(test.records, predictions.best[:, 0], strict=True)}

    def format_row(index: int) -> dict[str, Any]:
        record, candidates = test.records[index], trained.candidates(predictions, index)
        answer = answers[record.id]
        return {
            "id": record.id,
            "prompt": record.question,
            "raw": answer,
            "answer": answer,
            "readable": stemmer.unstem(answer),
            "confidence": candidates[0]["probability"],
            "candidates": candidates,
        }

    write_records(run_directory / "test.jsonl", test.records)
    write_jsonl(run_directory / "answers.jsonl", map(format_row, range(len(test.records))))
    write_json(run_directory / "predictions.json", format_submission("vqav2", answers))
    return [*trained.save(run_directory.path), "test.jsonl", "answers.jsonl"]


def load_vqa(run: PathLike = DEFAULT_RUN, *, device: str = "auto") -> "TrainedVqa":
    """Loads the model that `train_vqa` trained.

    Args:
        run: The run directory.
        device: The device to load the model onto, or `"auto"`.

    Returns:
        The trained model, with its text encoder.

    Raises:
        RunError: The run has no current `train-vqa` stage.
    """
    from grace.debias.trained_vqa import TrainedVqa

    run_directory = RunDirectory(run)
    with run_directory.lock():
        record = run_directory.require_stage("train-vqa")
        name = record.config.encoder
        encoder = TextEncoder(name, Cache(), device=device, revision=record.models[name])
        return TrainedVqa.load(run_directory.path, encoder, device)
