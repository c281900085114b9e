"""Resolves the reasoner's settings for a run, so that prompts and keys go only where the user means."""

from grace.core.config import Config, Settings, load_config
from grace.core.config.answering import ReasonerConfig
from grace.core.errors import ConfigError
from grace.core.files import PathLike
from grace.reasoners.client.client import ReasonerClient
from grace.reasoners.client.consent import record_user_consent
from grace.runs.directory import RunDirectory

# For each setting, those that an earlier stage chose for its old value, and that reset when it changes.
_DEPENDENT_SETTINGS = {
    "name": set(ReasonerConfig.model_fields) - {"max_cost"},
    "model": {"input_price", "output_price"},
    "base_url": {"input_price", "output_price", "api_key_env"},
}


def configure_answering(run: RunDirectory, config: PathLike | None, settings: Settings) -> Config:
    """Returns the config for answering with `run`, and records the user's consent to what it names.

    Raises:
        ConfigError: A setting is invalid, or belongs to an earlier stage.
        RunError: The run has not been through `retrieve`.
    """
    resolved = run.resolve_config("answer", config, settings)
    old, new = run.read_manifest().stages["retrieve"].config.reasoner, resolved.reasoner
    requested = load_config(config, settings).reasoner
    changed = [key for key in _DEPENDENT_SETTINGS if getattr(old, key) != getattr(new, key)]
    resets = {key: getattr(requested, key) for owner in changed for key in _DEPENDENT_SETTINGS[owner]}
    resolved = resolved.model_copy(update={"reasoner": new.model_copy(update=resets)})
    record_user_consent(requested, resolved.reasoner)
    return resolved


def check_server(run: RunDirectory, client: ReasonerClient, *, check_environment: bool = False) -> None:
    """Checks that prompts for the run's own server would not go to a default address.

    Args:
        run: The run.
        client: The client that would answer.
        check_environment: Whether to also refuse an `OPENAI_BASE_URL` that differs from the run's.

    Raises:
        ConfigError: The user must name the server.
    """
    if client.config.base_url or client.reasoner.free:
        return
    stages = run.read_manifest().stages
    answered = stages.get("answer")
    if named := (answered or stages["retrieve"]).config.reasoner.base_url:
        raise ConfigError(
            f"This run has been using the server {named}. Say where to send its "
            f"prompts: --base-url {named}, or --set reasoner.base_url=null for the default address."
        )
    used, url = answered and answered.inputs["reasoner"].get("url"), client.reasoner.server_url
    if check_environment and used and url not in (None, used):
        raise ConfigError(
            f"This run was answered by {used}, but its prompts would now go to {url}. "
            "Set OPENAI_BASE_URL as it was, or say where to send them with --base-url."
        )
