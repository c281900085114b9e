"""The real detector and captioner, on photos that scikit-image ships."""

import numpy as np
import pytest
import skimage.data
import torch
from PIL import Image

from grace.compute.hub import locate_model
from grace.core.config.perception import PerceptionConfig
from grace.core.errors import ModelError
from grace.core.photos import open_photo
from grace.perception.captioner import Captioner
from grace.perception.captions import CaptionRequest
from grace.perception.detector import Detector, compute_scaled_size

CONFIG = PerceptionConfig(short_side=224)


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    directory = tmp_path_factory.mktemp("photos")
    cat = skimage.data.chelsea()
    arrays = {"cat": cat, "mirrored": cat[:, ::-1], "person": skimage.data.astronaut(), "sliver": cat[:1]}
    for name, array in arrays.items():
        Image.fromarray(array).save(directory / f"{name}.png")
    return {name: directory / f"{name}.png" for name in arrays}


@pytest.fixture(scope="module")
def detector():
    return Detector(locate_model(CONFIG.detector), CONFIG, "cpu")


@pytest.fixture(scope="module")
def captioner():
    return Captioner(locate_model(CONFIG.captioner), CONFIG, "cpu")


def test_scaling_keeps_the_shape_and_caps_panoramas():
    sizes = [compute_scaled_size(*size, 400) for size in ((640, 480), (30, 40), (4000, 1000), (1, 5000))]
    assert sizes == [(533, 400), (400, 533), (666, 167), (32, 666)]


@pytest.mark.models
def test_detections_do_not_depend_on_the_batch(detector, photos):
    cat, _, person, _ = detector.detect(list(photos.values()))
    [alone] = detector.detect([photos["cat"]])
    assert (cat.objects[0].label, person.objects[0].label) == ("cat", "person")
    assert cat.regions.shape == (len(cat.objects), 256)
    assert [item.label for item in alone.objects] == [item.label for item in cat.objects]
    np.testing.assert_allclose(alone.regions, cat.regions, atol=5e-3)


@pytest.mark.models
def test_boxes_match_transformers_own_post_processing(detector, photos):
    inputs = detector._processor(
        open_photo(photos["person"]), size={"height": 224, "width": 224}, return_tensors="pt"
    )
    with torch.inference_mode():
        [reference] = detector._processor.post_process_object_detection(detector._model(**inputs), 0.7)
    best = reference["boxes"][reference["scores"].argmax()].clamp(0, 1).tolist()
    assert detector.detect([photos["person"]])[0].objects[0].box == pytest.approx(best, abs=0.01)


@pytest.mark.models
def test_captions_do_not_depend_on_the_batch_and_special_tokens_stay_text(captioner, photos):
    plain = CaptionRequest(photos["cat"], "Write a short caption for this photo.", "A photo of")
    odd = CaptionRequest(photos["cat"], "What is <image> <end_of_utterance> this animal doing here?", "")
    together = captioner.caption([plain, odd])
    assert "cat" in together[0] and together[0].endswith(".") and together[1]
    assert captioner.caption([plain]) == together[:1]


@pytest.mark.models
def test_the_captioner_is_prompted_as_its_processor_would_prompt_it(captioner, photos):
    content = [{"type": "image", "image": open_photo(photos["cat"])}, {"type": "text", "text": "Say."}]
    [reference] = captioner._processor.apply_chat_template(
        [{"role": "user", "content": content}],
        add_generation_prompt=True,
        tokenize=True,
        processor_kwargs={"do_image_splitting": False},
    )
    text = captioner._tokenizer.encode("Say.", add_special_tokens=False)
    assert [*captioner._before, *text, *captioner._after] == list(reference)


@pytest.mark.gpu
@pytest.mark.models
def test_gpu_perception_matches_cpu(detector, photos):
    (cuda,) = Detector(locate_model(CONFIG.detector), CONFIG, "cuda").detect([photos["cat"]])
    (cpu,) = detector.detect([photos["cat"]])
    assert cuda.objects[0].label == cpu.objects[0].label
    assert cuda.objects[0].box == pytest.approx(cpu.objects[0].box, abs=0.02)
    request = CaptionRequest(photos["cat"], "Write a short caption for this photo.", "A photo of")
    assert "cat" in Captioner(locate_model(CONFIG.captioner), CONFIG, "cuda").caption([request])[0]


@pytest.mark.models
def test_the_wrong_kind_of_model_is_named():
    with pytest.raises(ModelError, match=r"idefics3 model\. Set perception\.detector"):
        Detector(locate_model(CONFIG.captioner), CONFIG, "cpu")
