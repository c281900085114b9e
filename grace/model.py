"""`GraceModel`: the one inference path. The stages, `ask` and the audit all call its steps."""

import logging
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any, Self

from grace.compute.hub import ModelCache
from grace.core.cache import Cache
from grace.core.config import Config, Settings, load_config
from grace.core.errors import InputError, RunError
from grace.core.files import PathLike, hash_values, write_jsonl
from grace.core.records import Record, Role
from grace.core.sources import SourceFiles
from grace.datasets.single_question import Objects, apply_choices, create_question
from grace.datasets.tables.memory import RecordSource
from grace.datasets.validation import ValidatedSplit, load_records
from grace.graphs.featurizer import FactSource, Featurizer
from grace.graphs.split import Split
from grace.inference.answering import (
    AnsweringStep,
    DecisionWeights,
    check_decisions,
    load_decision_weights,
    save_decision_weights,
)
from grace.inference.components import Components, ScorerArgument, parse_arguments
from grace.inference.results import Answer, Predictions, Query, list_prompt_items
from grace.inference.routing import ReasonerRouter
from grace.knowledge.corpus import list_knowledge_files
from grace.perception.records import PerceivedRecords, update_perception
from grace.reasoners.base import Reasoner
from grace.reasoners.client.budget import Budget
from grace.reasoners.client.consent import record_user_consent
from grace.retrieval.methods import Method
from grace.runs.answering import check_server, configure_answering
from grace.runs.copies import use_copied_files
from grace.runs.directory import DEFAULT_RUN, HELD_OUT, REPLIES, RunDirectory
from grace.runs.saving import read_added_ids, save_model_run
from grace.runs.snapshot import RunSnapshot
from grace.scoring.results import Retrieval

if TYPE_CHECKING:
    from grace.inference.selector import ExampleSelector

log = logging.getLogger(__name__)


class GraceModel:
    """Answers questions about photos from a pool of labelled examples. Use it from one thread at a time.

    Args:
        retriever: A retriever's name, or a `Method`.
        scorers: `CandidateScorer` objects or registered names, which join the built-in scorers.
        shots: The number of examples for each question.
        reasoner: A reasoner's name, or a `Reasoner`. By default a VLM answers about photos.
        model: The reasoner's model.
        base_url: The address of an OpenAI-compatible server.
        fast: Whether a local language model reads each example once.
        max_cost: The most that all calls of this object may cost, in dollars.
        config: A config file, or the name of a shipped config.
        settings: Config overrides, nested or by dotted key.

    Raises:
        ConfigError: A setting is unknown or out of range.
    """

    def __init__(
        self,
        *,
        retriever: str | Method | None = None,
        scorers: Sequence[ScorerArgument] = (),
        shots: int | None = None,
        reasoner: str | Reasoner | None = None,
        model: str | None = None,
        base_url: str | None = None,
        fast: bool | None = None,
        max_cost: float | None = None,
        config: PathLike | None = None,
        settings: Settings | None = None,
    ) -> None:
        flags: dict[str, Any] = {"model": model, "base_url": base_url, "fast": fast, "max_cost": max_cost}
        settings, components = parse_arguments(
            settings, retriever=retriever, scorers=scorers, shots=shots, reasoner=reasoner, **flags
        )
        self._initialize(load_config(config, settings), components)
        record_user_consent(self.config.reasoner)

    def _initialize(
        self,
        config: Config,
        components: Components,
        run: RunDirectory | None = None,
        budget: Budget | None = None,
    ) -> None:
        self.config, self.components, self._run = config, components, run
        self.budget = budget or Budget(config.reasoner.max_cost)
        self._models = ModelCache({})

    @classmethod
    def from_run(
        cls,
        run: RunDirectory,
        config: Config,
        components: Components | None = None,
        budget: Budget | None = None,
    ) -> Self:
        """Returns a model whose fitted parts load from `run` on first use. The caller has checked the run."""
        model = cls.__new__(cls)
        model._initialize(config, components or Components(), run, budget)
        return model

    @classmethod
    def load(
        cls,
        run: PathLike = DEFAULT_RUN,
        *,
        retriever: Method | None = None,
        scorers: Sequence[ScorerArgument] = (),
        reasoner: str | Reasoner | None = None,
        model: str | None = None,
        base_url: str | None = None,
        fast: bool | None = None,
        max_cost: float | None = None,
        config: PathLike | None = None,
        settings: Settings | None = None,
    ) -> Self:
        """Opens a saved model, or a run that has been through `retrieve`. It is neither locked nor changed.

        Args:
            run: The directory.
            retriever: The `Method` that it was fitted with, if that was passed as an object.
            scorers: Its scorer objects, likewise.
            reasoner: With `model`, `base_url`, `fast`, `config` and `settings`, replaces the reasoner that
                it last answered with.
            model: As for the constructor.
            base_url: As for the constructor.
            fast: As for the constructor.
            max_cost: As for the constructor.
            config: As for the constructor.
            settings: As for the constructor.

        Returns:
            The model.

        Raises:
            RunError: The run is missing, unfinished or damaged.
            ConfigError: A setting would change a fitted part, or send prompts to an unexpected server.
        """
        fast = False if isinstance(reasoner, Reasoner) and fast is None else fast
        flags: dict[str, Any] = {"model": model, "base_url": base_url, "fast": fast, "max_cost": max_cost}
        settings, components = parse_arguments(
            settings, retriever=retriever, scorers=scorers, reasoner=reasoner, **flags
        )
        snapshot = RunSnapshot(run)
        resolved = configure_answering(snapshot, config, settings | {"workers": 0})
        stages = snapshot.read_manifest().stages
        answered = stages.get("answer")
        copied = answered or (stages["retrieve"] if stages["retrieve"].inputs.get("saved") else None)
        is_same_template = bool(copied and copied.config.prompt.template == resolved.prompt.template)
        resolved = use_copied_files(
            snapshot, resolved, template=is_same_template and "prompt.template" not in settings
        )
        loaded = cls.from_run(snapshot, resolved, components)
        revisions = answered.models if answered and "reasoner.model" not in settings else {}
        loaded._models = ModelCache(revisions | stages["build-graphs"].models | stages["retrieve"].models)
        with loaded._activate():
            client = loaded.router.get_client(False)
            if not (components.reasoner or "reasoner.base_url" in settings):
                check_server(snapshot, client, check_environment=True)
        return loaded

    def fit(self, train: RecordSource, knowledge: PathLike | Sequence[PathLike] = ()) -> Self:
        """Learns from a pool of labelled examples, and discards what was fitted before.

        Args:
            train: A table's path, a list of dicts or a DataFrame. An `image` is a path, bytes or a PIL image.
            knowledge: Files or directories of facts.

        Returns:
            This model.

        Raises:
            InputError: A row or file is malformed. The message names it and the remedy.
        """
        knowledge_files = list_knowledge_files(knowledge)
        pool, hashes = self._load_records(train, "pool")
        records = pool.records
        fitted = self.from_run(
            RunDirectory(self._scratch_directory), self.config, self.components, self.budget
        )
        vars(fitted).update(_scratch=self._scratch, _ignores_choices=pool.ignores_choices)
        fitted.router.check_vote(self.components.has_vote(self.config))
        with self._models.activate():
            fitted.fit_graphs(fitted.create_featurizer(records).perceive(records, hashes), knowledge_files)
            fitted.fit_retrieval()
            fitted.answering.fit()
        self.__dict__ = vars(fitted) | {"_models": self._models}
        return self

    def predict(self, test: RecordSource, *, choices: str | Sequence[str] | None = None) -> Predictions:
        """Answers questions. Any labels that they have are not read.

        Args:
            test: The questions, in a form that `fit` takes.
            choices: The allowed answers of every question that has no `choices` of its own.

        Returns:
            An `Answer` for each question, in order.

        Raises:
            InputError: A row is malformed.
            ReasonerError: The reasoner failed, or most of its replies are unusable.
            RunError: The model is not fitted.
        """
        self._require_fitted()
        questions, hashes = self._load_records(test, "test", read_choices=not self._ignores_choices)
        predictions = self._answer_records(apply_choices(questions.records, choices), hashes)
        check_decisions(answer.status for answer in predictions)
        return predictions

    def ask(
        self,
        photo: Any = None,
        question: str = "",
        *,
        caption: str | None = None,
        objects: Objects | None = None,
        choices: str | Sequence[str] | None = None,
    ) -> Answer:
        """Answers one question.

        Args:
            photo: A path, the bytes of an image file, or a PIL image.
            question: The question.
            caption: Replaces the captioner's caption, or stands for a missing photo.
            objects: Replace the detector's objects, likewise.
            choices: The allowed answers.

        Returns:
            The answer, with what led to it.

        Raises:
            InputError: The question is blank, or the photo unreadable.
            RunError: The model is not fitted.
        """
        self._require_fitted()
        record = create_question(photo, question, caption, objects, self._scratch_directory / "images")
        sources = SourceFiles()
        sources.add(filter(None, [record.image]))
        return self._answer_records(apply_choices([record], choices), sources.hashes)[0]

    def add_examples(self, rows: RecordSource) -> Self:
        """Adds labelled examples to the pool. They count at once, and no network or weight is fitted again.

        Args:
            rows: The examples, in a form that `fit` takes.

        Returns:
            This model.

        Raises:
            InputError: A row is malformed, or has the id of a pool row. Nothing is added then.
            RunError: The model is not fitted.
        """
        self._require_fitted()
        ids = {record.id for record in self.pool.records}
        first_id = 1 + max((int(id_) for id_ in ids if id_.isdecimal()), default=len(ids))
        examples, hashes = self._load_records(rows, "pool", first_id, read_choices=not self._ignores_choices)
        records = examples.records
        if repeated := [record.id for record in records if record.id in ids]:
            raise InputError(
                f"The pool already has the id {repeated[0]!r}. Give the row another id, or none."
            )
        with self._activate():
            added_ids = self._added_ids | {record.id for record in records}
            added = self.build_graphs(self.featurizer.perceive(records, hashes))
            self.pool, self.selector = self.pool.concatenate(added), self.selector.extend(added)
        self._shown_pool, self._added_ids = self.selector.pool.split, added_ids
        vars(self).pop("answering", None)
        return self

    def save(self, path: PathLike) -> Path:
        """Writes the model as a run directory, for `load`, `grace.load_run` and `grace ask`.

        Args:
            path: A new directory, a saved model to replace, or the run that this model was loaded from.

        Returns:
            `path`.

        Raises:
            RunError: The model is not fitted, or `path` holds another run with questions.
        """
        source = self._require_fitted()

        def write_parts(directory: Path, pool: Split) -> tuple[list[str], list[str]]:
            with self._activate():
                return self.save_graphs(directory, pool), self.save_retrieval(directory)

        config = self.config
        if self.components.reasoner:  # Loading must ask for the object, not fall back to a default.
            config = config.model_copy(update={"reasoner": self.router.get_client(False).config})
        image_directories = [self._scratch_directory / "images", source / "images"]
        save_model_run(
            RunDirectory(path),
            source,
            config,
            self.pool,
            write_parts,
            revisions=self.featurizer.revisions,
            inputs={"implicit": self._write_facts and self.router.identify_fact_writer()},
            image_directories=image_directories,
            added_ids=self._added_ids,
            ignores_choices=self._ignores_choices,
        )
        if isinstance(source, RunSnapshot) and source.path.resolve() == Path(path).resolve():
            source.refresh()
        return Path(path)

    @property
    def reasoner(self) -> str:
        """The model that answers about a photo, with the address of its server if it has one."""
        return self.describe_reasoner(has_photo=True)

    def describe_reasoner(self, *, has_photo: bool) -> str:
        """Returns the model that answers such a question, with the address of its server if it has one."""
        reasoner = self.router.get_client(has_photo).reasoner
        return f"{reasoner.name} at {reasoner.server_url}" if reasoner.server_url else reasoner.name

    # The steps, which the stages checkpoint.

    def create_featurizer(self, pool: Sequence[Record]) -> Featurizer:
        """Replaces the featurizer by an unfitted one, with the perception models that `pool` needs."""
        encoders = self.config.perception.image_encoders if any(record.image for record in pool) else ()
        describe = self.config.perception.describe
        if describe is None:
            describe = not encoders or self.router.needs_descriptions()
        self.featurizer = Featurizer(
            update_perception(self.config, describe=describe, image_encoders=encoders), Cache()
        )
        return self.featurizer

    def fit_graphs(
        self, pool: PerceivedRecords, knowledge_files: Iterable[Path], output_directory: Path | None = None
    ) -> None:
        """Indexes the knowledge, trains the graph model, and builds the pool's graphs."""
        self._write_facts = self.router.write_facts if self.config.knowledge.implicit else None
        self.pool = self.featurizer.fit(pool, knowledge_files, self._write_facts, output_directory)

    def build_graphs(self, perceived: PerceivedRecords, test_directory: Path | None = None) -> Split:
        """Returns the graphs and contexts of new records. `test_directory` is the run that keeps them."""
        return self.featurizer.transform(perceived, self._write_facts, test_directory)

    def fit_retrieval(self, test: Split | None = None, output_directory: Path | None = None) -> None:
        """Trains the retriever, indexes the pool, and fits the vote out of fold."""
        from grace.inference.selector import ExampleSelector

        self.selector, self._held_out = ExampleSelector.fit(
            self.pool,
            self.components,
            self.featurizer,
            self.config,
            test=test,
            output_directory=output_directory,
        )
        self._shown_pool, self.decision_weights = self.selector.pool.split, {}

    def retrieve(self, split: Split) -> list[tuple[Query, Retrieval]]:
        """Returns each record's query for `answering`, and its examples and vote."""
        pairs = zip(list_prompt_items(split), self.selector.select(split), strict=True)
        return [(Query.from_retrieval(item, retrieval), retrieval) for item, retrieval in pairs]

    def save_graphs(self, directory: Path, pool: Split | None = None) -> list[str]:
        """Writes what `fit_graphs` made, and returns the file names."""
        return [*self.featurizer.save(directory), *(pool or self.pool).save(directory, "pool")]

    def save_retrieval(self, directory: Path) -> list[str]:
        """Writes what `fit_retrieval` made, and returns the file names."""
        write_jsonl(directory / HELD_OUT, (retrieval.to_row() for retrieval in self._held_out))
        save_decision_weights(directory, self.decision_weights)
        return [*self.selector.save(directory, self.pool), HELD_OUT]

    # The parts. Each is set by a step, or loads from the run on first use.

    @cached_property
    def router(self) -> ReasonerRouter:
        """The reasoners' clients."""
        replies_path = self._run / REPLIES if self._run else None
        return ReasonerRouter(self.config, self.components, self.budget, replies_path)

    @cached_property
    def featurizer(self) -> Featurizer:
        """Perception and the graph model."""
        run = self._require_fitted()
        stage = run.read_manifest().stages["build-graphs"]
        return Featurizer(self.config, Cache(), run.path, stage.files, stage.models)

    @cached_property
    def pool(self) -> Split:
        """The examples with their features."""
        return self._require_fitted().read_split("pool")

    @cached_property
    def selector(self) -> "ExampleSelector":
        """The retriever, the indexed pool and the vote."""
        from grace.inference.selector import ExampleSelector

        run = self._require_fitted()
        stage = run.read_manifest().stages["retrieve"]
        config = self.config.model_copy(update={"seed": stage.config.seed})
        return ExampleSelector.load(
            run.path, stage.files, self._shown_pool, self.components, self.featurizer, config
        )

    @cached_property
    def decision_weights(self) -> DecisionWeights:
        """How far to trust each reasoner that has been fitted."""
        return load_decision_weights(self._require_fitted().path)

    @cached_property
    def answering(self) -> AnsweringStep:
        """The prompts, the reasoners and the decision."""
        items = {item.record.id: item for item in list_prompt_items(self._shown_pool)}
        held_out = self._held_out

        def load_held_out() -> list[Query]:
            return [Query.from_retrieval(items[retrieval.id], retrieval) for retrieval in held_out]

        return AnsweringStep(
            self.router, self.config, self.featurizer, items, load_held_out, self.decision_weights
        )

    @cached_property
    def _shown_pool(self) -> Split:
        return self.pool.apply_view(self._require_fitted().read_rows("pool-shown.jsonl"))

    @cached_property
    def _added_ids(self) -> set[str]:
        return read_added_ids(self._require_fitted())

    @cached_property
    def _ignores_choices(self) -> bool:
        """Whether the pool's `choices` column was ignored, in which case that of later rows is too."""
        summary = self._require_fitted().read_manifest().stages["build-graphs"].summary
        return bool(summary.get("ignores_choices"))

    @cached_property
    def _held_out(self) -> list[Retrieval]:
        run = self._require_fitted()
        is_stored = HELD_OUT in run.read_manifest().stages["retrieve"].files
        return list(map(Retrieval.from_row, run.read_rows(HELD_OUT))) if is_stored else []

    @cached_property
    def _write_facts(self) -> FactSource | None:
        """For a run with implicit knowledge, if the reasoner that now answers is the one that wrote it."""
        if not (
            writer := self._require_fitted().read_manifest().stages["build-graphs"].inputs.get("implicit")
        ):
            return None
        if hash_values(writer) == hash_values(self.router.identify_fact_writer()):
            return self.router.write_facts
        log.info("Another reasoner wrote this run's implicit knowledge, so new concepts get no new facts.")
        return None

    @cached_property
    def _scratch(self) -> TemporaryDirectory[str]:
        return TemporaryDirectory(prefix="grace-")

    @property
    def _scratch_directory(self) -> Path:
        return Path(self._scratch.name)

    def _require_fitted(self) -> RunDirectory:
        if self._run is None:
            raise RunError(
                "This GraceModel is not fitted. Call fit first, or open a run with GraceModel.load."
            )
        return self._run

    @contextmanager
    def _activate(self) -> Iterator[None]:
        """Keeps pretrained models loaded between calls, and fails if a loaded run is rewritten meanwhile."""
        with ExitStack() as stack:
            stack.enter_context(self._models.activate())
            if isinstance(self._run, RunSnapshot):
                stack.enter_context(self._run.require_unchanged())
            yield

    def _load_records(
        self, source: RecordSource, role: Role, first_id: int = 1, *, read_choices: bool = True
    ) -> tuple[ValidatedSplit, dict[Path, str]]:
        sources, images = SourceFiles(), self._scratch_directory / "images"
        split = load_records(
            source,
            role,
            Cache(),
            sources,
            skip_bad=self.config.skip_bad,
            image_directory=images,
            first_id=first_id,
            read_choices=read_choices,
        )
        return split, sources.hashes

    def _answer_records(self, records: Sequence[Record], hashes: Mapping[Path, str]) -> Predictions:
        with self._activate():
            queries, retrievals = zip(
                *self.retrieve(self.build_graphs(self.featurizer.perceive(records, hashes))), strict=True
            )
            described = self.answering.describe_queries(queries)
            results = zip(self.answering.answer(described), described, retrievals, strict=True)
            name = self.config.retrieval.retriever
            return Predictions(Answer.from_decision(*result, self.answering.pool, name) for result in results)


load_run = GraceModel.load
