"""Settings of the image encoders, the tags, the detector and the captioner."""

from typing import Annotated

from pydantic import Field

from grace.core.config.base import NameOrDirectory, NameOrFile, Section, split_names

_Names = Annotated[tuple[NameOrDirectory, ...], split_names]


class PerceptionConfig(Section):
    image_encoders: _Names = ("google/siglip2-base-patch16-224",)
    """The models that embed each photo: Hub names or directories. `[]` switches embeddings and tags off."""
    describe: bool | None = None
    """Run the detector and the captioner on every photo. Unset, they run only where their text is read."""
    max_tags: int = Field(default=3, ge=0, le=32)
    """The most tags for one photo. 0 switches tags off."""
    min_tag_margin: float = Field(default=0.02, ge=0, le=1)
    """How far a tag's cosine to the photo must exceed that of "a photo of something"."""
    max_tag_vocabulary: int = Field(default=300, ge=0)
    """The most candidate tags. Each is embedded once, and then cached."""
    detector: NameOrDirectory = "facebook/detr-resnet-50"
    """The object detector, a DETR model: a Hub name or a directory."""
    short_side: int = Field(default=400, ge=64, le=1600)
    """The detector receives each photo with its shorter side scaled to this many pixels."""
    min_score: float = Field(default=0.7, ge=0, le=1)
    """The least confidence at which a detected object is kept."""
    max_objects: int = Field(default=20, ge=1, le=100)
    """The most objects kept from one photo, the most confident first."""
    captioner: NameOrDirectory = "HuggingFaceTB/SmolVLM-256M-Instruct"
    """The captioner, a SmolVLM or Idefics3 model: a Hub name or a directory."""
    question_aware: bool = False
    """Caption each photo with its question in view, as PromptCap does."""
    caption_template: NameOrFile = "caption"
    """The captioner's prompt: a name in `prompts/`, or a file."""
    caption_tokens: int = Field(default=32, ge=4, le=256)
    """The most tokens in a caption; it normally ends sooner, with its first sentence."""
    bfloat16: bool = True
    """Run the captioner's vision tower in bfloat16 where the hardware has it."""
    batch_size: int = Field(default=8, ge=1, le=256)
    """Photos in one pass through a model."""
