"""Stand-ins for pretrained models, for unit tests."""

import re
import zlib
from pathlib import Path

import numpy as np
from PIL import ImageColor

from grace.compute.hub import ModelFiles
from grace.core.photos import open_photo
from grace.text.embeddings import TextEncoder, l2_normalize


class FakeEncoder(TextEncoder):
    """A bag of words with a fixed random vector for each word: texts that share words are close."""

    dim = 48

    def __init__(self, name="fake", cache=None, **_):
        self.files = ModelFiles(name, Path(name), "fake-revision")

    def encode(self, texts, label=""):
        return self.compute(texts)

    def compute(self, texts):
        vectors = np.zeros((len(texts), self.dim), np.float32)
        for row, text in enumerate(texts):
            for word in re.findall(r"\w+", text.lower()) or [""]:
                vectors[row] += np.random.default_rng(zlib.crc32(word.encode())).standard_normal(self.dim)
        return l2_normalize(vectors)


def embed_colours(pixels):
    """A soft histogram of [n, 3] RGB values over a 3 x 3 x 3 grid, as a unit vector."""
    grid = np.indices((3, 3, 3)).reshape(3, -1).T * 127.5
    distances = np.square(np.reshape(pixels, (-1, 1, 3)) - grid).sum(axis=-1)
    return l2_normalize(np.exp(-distances / (2 * 48**2)).sum(axis=0)).astype(np.float32)


class FakeImageEncoder:
    """A colour histogram: photos of similar colours are close."""

    def __init__(self, files, device):
        pass

    def encode(self, photos):
        return np.stack([embed_colours(np.asarray(open_photo(path).resize((8, 8)))) for path in photos])


class FakeTagEncoder(FakeImageEncoder):
    """A text that ends in a colour's name matches photos of that colour. Any other text is uniform."""

    def encode(self, texts):
        words = [re.findall(r"\w+", text)[-1] for text in texts]
        uniform = l2_normalize(np.ones(27, np.float32))
        return np.stack(
            [embed_colours(ImageColor.getrgb(w)) if w in ImageColor.colormap else uniform for w in words]
        )


def use_fake_image_encoders(monkeypatch, directory):
    """Replaces every image encoder. One with "siglip" in its name has a text tower."""

    def locate_model(name):
        model_type = "siglip" if "siglip" in name else "dinov2"
        (directory / model_type).mkdir(parents=True, exist_ok=True)
        (directory / model_type / "config.json").write_text(f'{{"model_type": "{model_type}"}}')
        return ModelFiles(name, directory / model_type, f"fake-{name}")

    monkeypatch.setattr("grace.perception.embeddings.locate_model", locate_model)
    monkeypatch.setattr("grace.perception.embeddings.ImageEncoder", FakeImageEncoder)
    monkeypatch.setattr("grace.perception.tags.TagEncoder", FakeTagEncoder)
