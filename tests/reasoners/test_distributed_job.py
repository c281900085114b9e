import pytest

from grace.compute import cluster
from grace.core.cache import Cache
from grace.core.config.answering import ReasonerConfig
from grace.core.errors import ConfigError
from grace.core.prompt import Prompt
from grace.reasoners.client import distributed_job
from grace.reasoners.client.budget import Budget
from grace.reasoners.client.client import ReasonerClient
from grace.reasoners.client.distributed_job import split_into_shards
from grace.reasoners.failures import ReasonerError
from tests.clusters import two_workers  # noqa: F401

PROMPTS = [
    Prompt(
        f"Q{index}?",
        "Head\n",
        tuple(f"{'ab'[index % 2]}{(index + k) % 7}\n" for k in range(4)),
        candidates=("x",),
    )
    for index in range(12)
]


def make_client(model, cache, workers, **settings):
    config = ReasonerConfig(
        name="local", model=str(model), chat=False, batch_size=2, length_retries=0, **settings
    )
    client = ReasonerClient(config, Cache(cache), device="cpu", budget=Budget(None), workers=workers)
    client.reasoner.primers = ("primer\n",)
    return client


def test_fast_keeps_similar_prompts_on_one_worker():
    examples = {
        f"{topic}{index}": (f"own {index}{topic}", topic, topic * 2) for topic in "ab" for index in range(5)
    }
    shards = split_into_shards({key: Prompt(key, "", parts) for key, parts in examples.items()}, 2, fast=True)
    assert sorted("".join(key[0] for key in shard) for shard in shards) == ["aaaaa", "bbbbb"]


@pytest.mark.parametrize(("count", "sizes"), [(1, [1]), (5, [1, 2, 2]), (800, [133, 133, 134] * 2)])
def test_each_prompt_is_in_one_shard(count, sizes):
    prompts = {str(index): Prompt(str(index)) for index in range(count)}
    shards = split_into_shards(prompts, 3, fast=False)
    assert list(map(len, shards)) == sizes
    assert sorted(key for shard in shards for key in shard) == sorted(prompts)


def test_a_missing_extra_is_reported_before_any_work(tiny_llama, tmp_path, monkeypatch):
    monkeypatch.setattr(cluster, "find_spec", lambda _: None)
    with pytest.raises(ConfigError, match=r"grace-vqa\[ray\]"):
        make_client(tiny_llama, tmp_path, 2).check()


@pytest.fixture
def in_process(monkeypatch):
    """The workers' code without Ray, which takes seconds to start each."""
    mapping = distributed_job.map_batches
    monkeypatch.setattr("grace.reasoners.client.client.require_ray", lambda: None)
    monkeypatch.setattr(
        distributed_job, "map_batches", lambda *given, **_: mapping(*given, workers=0, device="cpu")
    )


def assert_same_replies(model, directory, **settings):
    alone, shared = (make_client(model, directory / str(n), n, **settings) for n in (0, 2))
    for ours, theirs in zip(alone.complete(PROMPTS), shared.complete(PROMPTS), strict=True):
        assert theirs.text == ours.text
        assert (theirs.logprob, *theirs.likelihoods) == pytest.approx(
            (ours.logprob, *ours.likelihoods), abs=1e-3
        )
    assert shared.calls == len(PROMPTS)
    assert "model" not in vars(shared.reasoner)
    assert not make_client(model, directory / "2", 0, **settings).estimate(PROMPTS).calls


def test_two_ray_workers_give_the_replies_of_one_process(tiny_llama, tmp_path, two_workers):  # noqa: F811
    assert_same_replies(tiny_llama, tmp_path)


def test_shards_do_not_change_fast_replies(tiny_llama, tmp_path, in_process):
    assert_same_replies(tiny_llama, tmp_path, fast=True, dtype="float32")


def test_the_vote_alone_needs_no_workers(tmp_path, in_process):
    client = ReasonerClient(
        ReasonerConfig(name="none"), Cache(tmp_path), device="cpu", budget=Budget(), workers=2
    )
    assert [reply.text for reply in client.complete(PROMPTS)] == [""] * len(PROMPTS)


def test_an_interrupted_job_resumes(tiny_llama, tmp_path, in_process, monkeypatch):
    def interrupt(job, advance):
        def stop(_):
            raise KeyboardInterrupt

        run(job, stop)

    run = distributed_job.DistributedJob.run
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(distributed_job.DistributedJob, "run", interrupt)
        make_client(tiny_llama, tmp_path, 2).complete(PROMPTS)
    again = make_client(tiny_llama, tmp_path, 2)
    again.complete(PROMPTS)
    assert again.calls == len(PROMPTS) - 2


def test_one_bad_prompt_fails_alone(tiny_llama, tmp_path, in_process):
    with pytest.raises(ReasonerError, match=r"(?s)1 of 13 prompts failed.*12 replies are stored"):
        make_client(tiny_llama, tmp_path, 2).complete([*PROMPTS, Prompt("long " * 200)])


def test_a_worker_with_another_model_is_refused(tiny_llama, tmp_path):
    client = make_client(tiny_llama, tmp_path, 2)
    with pytest.raises(ReasonerError, match="another version"):
        distributed_job._Worker(client.config, (), client.identity | {"revision": "older"}, 16, "cpu")
