"""Photo uploads: their encoding, keys, cost and consent."""

import io

import pytest
from PIL import Image

from grace.core.config.answering import ReasonerConfig
from grace.core.errors import ConfigError
from grace.core.prompt import Prompt
from grace.reasoners.client.budget import BudgetError
from grace.reasoners.client.consent import record_consent, record_photo_consent, require_consent
from grace.reasoners.failures import ReasonerError
from tests.servers import echo_last_word, make_error_response

URL = "http://127.0.0.1:8000/v1"


@pytest.fixture
def photos(tmp_path):
    """A red, a green and a blue photo, each rotated by its EXIF data and with private metadata."""
    exif = Image.Exif()
    exif[0x0112], exif[0x013B] = 6, "private"
    paths = [tmp_path / f"{colour}.jpg" for colour in ("red", "lime", "blue")]
    for path in paths:
        Image.new("RGB", (1000, 500), path.stem).save(path, exif=exif, comment="private", xmp=b"private")
    return paths


def list_dominant_channels(request):
    pixels = [Image.open(io.BytesIO(data)).getpixel((0, 0)) for data in request.photos]
    return [pixel.index(max(pixel)) for pixel in pixels]


def test_a_photo_is_announced_and_sent_upright_downscaled_and_without_metadata(
    server, make_client, photos, caplog
):
    logs = []
    server.respond = lambda request: (logs.append(caplog.text), echo_last_word(request))[1]
    make_client("openai-vision", concurrency=1).complete([Prompt("cat", image=photos[0]), Prompt("dog")])
    (data,) = server.requests[0].photos
    assert Image.open(io.BytesIO(data)).size == (384, 768)
    assert b"private" in photos[0].read_bytes() and b"private" not in data and b"Exif" not in data
    assert f"photos to {server.url}" in logs[0]
    assert server.requests[1].body["messages"][0]["content"] == "dog"


@pytest.mark.parametrize(("send_photos", "warning_count"), [(None, 1), (False, 0)])
def test_a_text_only_client_uploads_nothing_and_warns(
    server, make_client, photos, caplog, send_photos, warning_count
):
    client = make_client(send_photos=send_photos, send_example_photos=True)
    client.warn_if_photos_unsent()
    client.warn_if_photos_unsent()
    client.complete([Prompt("cat", examples=("a ",), image=photos[0], example_images=(photos[1],))])
    assert not server.requests[0].photos
    assert caplog.text.count("does not see the photos") == warning_count


def test_example_photos_are_optional_and_are_dropped_with_their_examples(server, make_client, photos):
    prompt = Prompt(
        "cat", "Head ", ("a ", "b ", "c "), photos[2], example_images=(photos[0], photos[1], None)
    )
    server.script.append(make_error_response(400, code="context_length_exceeded"))
    make_client("openai-vision", send_example_photos=True).complete([prompt])
    make_client("openai-vision", model="other").complete([prompt])
    assert list(map(list_dominant_channels, server.requests)) == [[0, 1, 2], [1, 2], [2]]
    assert [part.get("text") for part in server.requests[1].parts] == ["Head ", None, "b c ", None, "cat"]


def test_the_key_includes_each_photo_and_its_size(make_client, photos):
    prompts = [
        Prompt("cat", examples=("a ",), image=image, example_images=(example,))
        for image in (None, *photos[:2])
        for example in (None, *photos[:2])
    ]
    client = make_client("openai-vision", send_example_photos=True)
    client.complete(prompts)
    assert client.calls == 9
    assert make_client("openai-vision", send_example_photos=True, photo_size=64).estimate(prompts).calls == 8


def test_the_estimate_and_the_budget_count_photos(server, make_client, photos):
    client = make_client("openai-vision", max_cost=1, input_price=1000, output_price=0)
    prompts = [Prompt("a cat", image=photos[0])]
    assert client.estimate(prompts).cost == pytest.approx(1.202)
    with pytest.raises(BudgetError):
        client.complete(prompts)
    assert not server.requests


def test_a_model_without_vision_stops_the_job(server, make_client, photos):
    server.respond = lambda _: make_error_response(
        500, "image input is not supported - hint: provide the mmproj"
    )
    with pytest.raises(ReasonerError, match="--no-send-photos"):
        make_client("openai-vision").complete([Prompt("cat", image=photos[0])])
    assert len(server.requests) == 1


def test_photos_need_a_named_server_and_the_chat_api(make_client):
    with pytest.raises(ConfigError, match="server that you name"):
        make_client("openai-vision", base_url=None)
    with pytest.raises(ConfigError, match="chat API"):
        make_client("gpt3", send_photos=True)


@pytest.mark.parametrize("settings", [{"name": "openai", "send_photos": True}, {"name": "openai-vision"}])
def test_another_users_run_needs_both_the_flag_and_the_server(settings):
    stored = ReasonerConfig(base_url=URL, **settings)
    record_consent(stored.model_copy(update={"api_key_env": "MY_KEY"}))
    for requested in (ReasonerConfig(), ReasonerConfig(send_photos=True), ReasonerConfig(base_url=URL)):
        record_photo_consent(requested, stored)
        with pytest.raises(ConfigError, match=f"--send-photos --base-url {URL}"):
            require_consent(stored)
    record_photo_consent(ReasonerConfig(send_photos=True), stored)
    require_consent(stored)
    for change in ({"base_url": f"{URL}/other"}, {"send_example_photos": True}):
        with pytest.raises(ConfigError, match="would upload"):
            require_consent(stored.model_copy(update=change))
