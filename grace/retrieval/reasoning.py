"""Trains the reasoning network on the pool, and runs it to get subgraphs and predicted answers."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
import torch
from scipy import sparse
from torch import Tensor, nn

from grace.compute.device import choose_device
from grace.compute.onednn import accelerate_linears
from grace.compute.tensors import hash_arrays, load_arrays
from grace.compute.training import History, run_training_loop, use_seed
from grace.compute.training_cache import load_trained, save_trained, train_or_load_cached
from grace.core.config import Config
from grace.core.config.objectives import get_objective_cache_key
from grace.core.config.retrieval import NetworkConfig
from grace.core.errors import ModelError
from grace.debias.counterfactuals import build_counterfactual
from grace.debias.objectives import make_objective
from grace.graphs.featurizer import Featurizer
from grace.graphs.layout import batch_by_size
from grace.retrieval.evidence import Evidence
from grace.retrieval.inputs import AnswerFeatureInputs, ProgramInputs
from grace.retrieval.network import AnswerFeatures, NetworkOutput, ReasoningNetwork
from grace.retrieval.vocabulary import AnswerVocabulary
from grace.text.embeddings import l2_normalize

_NAME = "reasoning-network"
_BATCH_SIZE = 256


def create_network(
    answer_vectors: np.ndarray, dim: int, config: NetworkConfig, seed: int
) -> ReasoningNetwork:
    """Returns an untrained network over `dim`-wide graphs, for the answers with these [A, e] embeddings."""
    with use_seed(seed):
        vectors = torch.from_numpy(answer_vectors)
        network = ReasoningNetwork(dim=dim, hidden_dim=config.hidden_dim, answer_vectors=vectors)
    accelerate_linears(network)
    return network.eval()


@dataclass(frozen=True)
class TrainingSet:
    """R pool questions with their soft scores [R, A]. `types` indexes each one's row of `priors` [T, A]."""

    programs: ProgramInputs
    features: AnswerFeatureInputs
    scores: sparse.csr_array
    types: np.ndarray
    priors: np.ndarray


def train_network(
    network: ReasoningNetwork,
    training_set: TrainingSet,
    config: NetworkConfig,
    *,
    seed: int,
    checkpoint: Path,
) -> History:
    """Trains `network` in place.

    Args:
        network: The network.
        training_set: The pool questions.
        config: The objective and schedule. With `css`, each batch is repeated without its critical nodes.
        seed: Seeds the objective and the batches.
        checkpoint: The file that an interrupted training resumes from.

    Returns:
        The loss at each step.

    Raises:
        ModelError: The loss diverged.
    """
    device = network.answer_bias.device
    with use_seed(seed):
        objective = make_objective(
            config.objective,
            question_dim=training_set.programs.graphs.nodes.width,
            joint_dim=config.hidden_dim,
            answers=len(network.answer_bias),
            gamma=config.gamma,
        ).to(device)

    def compute_losses(rows: np.ndarray) -> dict[str, Tensor]:
        batch, features = (
            training_set.programs.get_batch(rows, device),
            training_set.features.get_batch(rows, device),
        )
        targets = torch.from_numpy(training_set.scores[rows].toarray()).to(device)
        prior = torch.from_numpy(training_set.priors[training_set.types[rows]]).to(device)
        question = batch.question * batch.question.shape[-1] ** 0.5

        def predict(nodes: Tensor, features: AnswerFeatures = features) -> NetworkOutput:
            return network(batch._replace(nodes=nodes), features)

        def compute_loss(output: NetworkOutput, targets: Tensor) -> Tensor:
            return objective(output.logits, targets, question=question, joint=output.joint, prior=prior)

        total = compute_loss(predict(batch.nodes), targets)
        if config.css:
            sample = build_counterfactual(
                lambda nodes: predict(nodes).logits, batch.nodes, batch.mask, targets
            )
            output = predict(sample.features, features.mask_nodes(sample.critical, targets.shape[1]))
            total = total + compute_loss(output, sample.compute_targets(output.logits))
        return {"total": total}

    return run_training_loop(
        nn.ModuleList([network, objective]),
        compute_losses,
        sizes=training_set.programs.sizes,
        config=config.training.fit_batch_size(len(training_set.types), smallest_batch=4),
        seed=seed,
        checkpoint=checkpoint,
        name="reasoning network",
    )


@dataclass(frozen=True)
class ReasoningResult:
    """The network's output for R questions."""

    subgraphs: list[np.ndarray]  # For each question, the nodes whose attention reaches ε, strongest first.
    answers: np.ndarray  # [R, A] log-probabilities. A is 0 if no answer features were given.


@torch.inference_mode()
def run_network(
    network: ReasoningNetwork, programs: ProgramInputs, features: AnswerFeatureInputs | None, epsilon: float
) -> ReasoningResult:
    """Runs the programs and, with `features`, the answer layers. `epsilon` is the subgraphs' threshold.

    Raises:
        ModelError: The output is not finite.
    """
    count, device = len(programs.sizes), network.answer_bias.device
    width = len(network.answer_bias) if features else 0
    result = ReasoningResult([np.empty(0)] * count, np.zeros((count, width), np.float32))
    for rows in batch_by_size(programs.sizes, _BATCH_SIZE):
        batch = programs.get_batch(rows, device)
        trace = network.run_programs(batch)
        if features:
            logits = network(batch, features.get_batch(rows, device), trace).logits
            result.answers[rows] = logits.log_softmax(dim=-1).cpu().numpy()
        if not (trace.attention.isfinite().all() and np.isfinite(result.answers[rows]).all()):
            raise ModelError("The reasoning network has diverged. Lower its learning_rate.")
        for row, padded in zip(rows, trace.attention.cpu().numpy(), strict=True):
            attention = padded[: programs.sizes[row]]
            result.subgraphs[row] = np.argsort(-attention, kind="stable")[: (attention >= epsilon).sum()]
    return result


@dataclass(frozen=True)
class TrainedNetwork:
    """A reasoning network, its loss at each step, and the answer classes that it was trained on."""

    module: ReasoningNetwork
    history: History
    vocabulary: AnswerVocabulary

    def run(self, evidence: Evidence, epsilon: float, class_count: int = 0) -> ReasoningResult:
        """Returns the subgraphs and, with `class_count`, the log-probabilities of that many classes.

        A class that was added after training ties with the best, since the network knows nothing against it.
        """
        features = evidence.build_answer_features(self.vocabulary) if class_count else None
        result = run_network(self.module, evidence.program_inputs, features, epsilon)
        if added_count := class_count - result.answers.shape[1]:
            return ReasoningResult(
                result.subgraphs, np.pad(result.answers, ((0, 0), (0, added_count)), "maximum")
            )
        return result

    def save(self, directory: Path) -> list[str]:
        """Writes the weights and the history, and returns the file names."""
        return save_trained(directory, _NAME, self.module, self.history)

    @classmethod
    def load(cls, directory: Path, vocabulary: AnswerVocabulary, config: Config) -> Self:
        """Reads what `save` wrote. `vocabulary` may have grown since the training."""
        vectors = load_arrays(directory / f"{_NAME}.safetensors")["answer_vectors"]
        module = create_network(vectors, config.graph.dim, config.retrieval.network, 0)
        history = load_trained(directory, _NAME, module)
        return cls(module.to(choose_device(config.device)), history, vocabulary.truncate(len(vectors)))


def fit_network(
    compute_evidence: Callable[[np.ndarray], Evidence],
    vocabulary: AnswerVocabulary,
    rows: np.ndarray,
    config: Config,
    featurizer: Featurizer,
) -> TrainedNetwork:
    """Trains a network, or loads it from the cache.

    Args:
        compute_evidence: Returns the features of some pool rows.
        vocabulary: The pool's answers.
        rows: The rows to train on. Of more than training can read, a seeded sample is taken.
        config: The run's settings.
        featurizer: Gives the encoder, the feature space and the cache.

    Returns:
        The trained network.
    """
    settings, encoder = config.retrieval.network, featurizer.encoder
    sample_size = max(1, settings.training.max_steps) * settings.training.batch_size
    sample = np.sort(np.random.default_rng(config.seed).permutation(len(rows))[:sample_size])
    evidence, scores = compute_evidence(rows[sample]), vocabulary.scores[rows[sample]]
    vectors = encoder.encode(vocabulary.classes, "Embedding answers")
    vectors = l2_normalize(vectors - vectors.sum(axis=0) / (len(vectors) + 10))
    module = create_network(vectors, config.graph.dim, settings, config.seed).to(choose_device(config.device))
    prior = vocabulary.fit_prior(rows)

    def train(checkpoint: Path) -> History:
        features = evidence.build_answer_features(vocabulary)
        training_set = TrainingSet(
            evidence.program_inputs, features, scores, prior.pool_types[sample], prior.table
        )
        return train_network(module, training_set, settings, seed=config.seed, checkpoint=checkpoint)

    key = [
        evidence.compute_hash(),
        hash_arrays(vectors, scores.data, scores.indices, scores.indptr, prior.table),
        [vocabulary.classes, vocabulary.rewritten, settings.model_dump(), config.seed],
        *get_objective_cache_key(settings.objective),
    ]
    return TrainedNetwork(
        module, train_or_load_cached(_NAME, module, train, key, featurizer.cache), vocabulary
    )
