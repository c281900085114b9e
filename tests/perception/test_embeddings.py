"""Image encoders and tags, on tiny models with random weights and on fakes."""

import numpy as np
import pytest
import skimage.data
import torch
import transformers as hf
from PIL import Image
from tokenizers import Tokenizer, models, pre_tokenizers

from grace.compute.hub import locate_model
from grace.core.cache import Cache
from grace.core.config.perception import PerceptionConfig
from grace.core.errors import ModelError
from grace.core.records import Record
from grace.perception.embeddings import ImageEncoder
from grace.perception.perceive import perceive_records
from grace.perception.tags import TagEncoder, tag_photos

LAYERS = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1, "num_attention_heads": 2}
VISION = LAYERS | {"image_size": 32, "patch_size": 16}
TEXT = LAYERS | {"vocab_size": 4, "max_position_embeddings": 6, "bos_token_id": 0, "eos_token_id": 1}
TOWERS = {"vision_config": VISION, "text_config": TEXT}
# For each family: a constructor, and its reference embedding of a batch of pixels.
FAMILIES = {
    "clip": (
        lambda: hf.CLIPModel(hf.CLIPConfig(**TOWERS, projection_dim=5)),
        lambda model, x: model.get_image_features(x).pooler_output,
    ),
    "siglip": (
        lambda: hf.SiglipModel(hf.SiglipConfig(**TOWERS)),
        lambda model, x: model.get_image_features(x).pooler_output,
    ),
    "dinov2": (lambda: hf.Dinov2Model(hf.Dinov2Config(**VISION)), lambda model, x: model(x).pooler_output),
    "vit-classifier": (
        lambda: hf.ViTForImageClassification(hf.ViTConfig(**VISION)),
        lambda model, x: model.vit(x).last_hidden_state[:, 0],
    ),
    "resnet-classifier": (
        lambda: hf.ResNetForImageClassification(hf.ResNetConfig(hidden_sizes=[8], depths=[1])),
        lambda model, x: model.resnet(x).pooler_output.flatten(1),
    ),
    "timm": (
        lambda: hf.TimmWrapperForImageClassification(hf.TimmWrapperConfig(architecture="test_resnet")),
        lambda model, x: model.timm_model.forward_head(model.timm_model.forward_features(x), pre_logits=True),
    ),
}


def save_model(family, directory):
    torch.manual_seed(0)
    model = FAMILIES[family][0]().eval()
    if family == "timm":  # Its image processor is part of its config.
        model.config.pretrained_cfg = model.timm_model.pretrained_cfg
    else:
        hf.ViTImageProcessor(size={"height": 32, "width": 32}).save_pretrained(directory)
    model.save_pretrained(directory)
    return model, locate_model(str(directory))


@pytest.mark.parametrize("family", FAMILIES)
def test_embedding_equals_the_full_models_pooled_output(family, tmp_path):
    model, files = save_model(family, tmp_path / "model")
    photo = Image.fromarray(skimage.data.chelsea())
    photo.save(tmp_path / "cat.png")
    pixels = hf.AutoImageProcessor.from_pretrained(files.path)([photo], return_tensors="pt")["pixel_values"]
    expected = torch.nn.functional.normalize(FAMILIES[family][1](model, pixels)).detach()
    encoder = ImageEncoder(files, "cpu")
    np.testing.assert_allclose(encoder.encode([tmp_path / "cat.png"]), expected, atol=1e-5)
    assert not any("text" in name for name, _ in encoder._model.named_parameters())


@pytest.mark.parametrize("family", ["clip", "siglip"])
def test_tag_embedding_equals_the_full_models_on_fixed_length_text(family, tmp_path):
    model, files = save_model(family, tmp_path)
    tokenizer = Tokenizer(models.WordLevel({"?": 0, "<pad>": 1, "red": 2, "cat": 3}, unk_token="?"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    hf.PreTrainedTokenizerFast(tokenizer_object=tokenizer, pad_token="<pad>").save_pretrained(tmp_path)
    expected = model.get_text_features(torch.tensor([[2, 3, 1, 1, 1, 1]])).pooler_output.detach()
    actual = TagEncoder(files, "cpu").encode(["red cat"])
    np.testing.assert_allclose(actual, torch.nn.functional.normalize(expected), atol=1e-5)


def test_text_model_is_rejected_as_image_encoder(tmp_path):
    hf.BertModel(hf.BertConfig(**TEXT)).save_pretrained(tmp_path)
    with pytest.raises(ModelError, match="right kind of model"):
        ImageEncoder(locate_model(str(tmp_path)), "cpu")


@pytest.fixture
def tag_colours(tmp_path):
    Image.new("RGB", (8, 8), "red").save(tmp_path / "red.png")
    flag = Image.new("RGB", (8, 8), "blue")
    flag.paste("lime", (0, 0, 3, 8))
    flag.save(tmp_path / "flag.png")
    images = [tmp_path / "red.png", None, tmp_path / "flag.png"]
    records = [Record(id="1", question="?", image=image) for image in images]

    def tag(vocabulary=("lime", " Red", "red", "", "blue", "white"), **settings):
        config = PerceptionConfig(**{"image_encoders": ["dino", "siglip"]} | settings)
        embeddings = perceive_records(records, config, Cache(), describe=False).embeddings
        return tag_photos(embeddings, vocabulary, config, Cache())

    return tag


def test_tags_are_ranked_thresholded_and_capped(tag_colours):
    assert tag_colours() == {0: ("red",), 2: ("blue", "lime")}
    assert tag_colours(max_tags=1) == {0: ("red",), 2: ("blue",)}
    assert tag_colours(max_tag_vocabulary=2) == {0: ("red",), 2: ("lime",)}


def test_no_tags_without_a_text_tower_or_vocabulary(tag_colours):
    assert tag_colours(image_encoders="dino") == tag_colours(image_encoders=[]) == tag_colours([]) == {}


def test_cached_vocabulary_loads_no_text_tower(tag_colours, monkeypatch):
    expected = tag_colours()
    monkeypatch.setattr("grace.perception.tags.TagEncoder", None)
    assert tag_colours() == expected


@pytest.mark.models
def test_default_encoders_tag_a_real_photo(tmp_path):
    Image.fromarray(skimage.data.chelsea()).save(tmp_path / "cat.png")
    records, config = [Record(id="1", question="?", image=tmp_path / "cat.png")], PerceptionConfig()
    embeddings = perceive_records(records, config, Cache(), describe=False).embeddings
    assert [matrix.shape for matrix in embeddings.values()] == [(1, 768)]
    assert tag_photos(embeddings, ["bus", "Cat", "pizza"], config, Cache()) == {0: ("cat",)}
