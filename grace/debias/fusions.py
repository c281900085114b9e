"""How UpDn, BAN and S-MRL join a question with a photo's objects.

Axes: B records, L words, n objects, H hidden units, G glimpses. Each takes the encoded `question` [B, H],
its `words` [B, L, H] and the `objects` [B, n, H] with their masks, and returns the fused feature [B, H] and
each object's share of the attention [B, n].
"""

import torch
import torch.nn.functional as F
from torch import Tensor, nn


def _build_layer(width: int) -> nn.Sequential:
    return nn.Sequential(nn.Linear(width, width), nn.ReLU())


class UpDn(nn.Module):
    """Bottom-up and top-down attention (Anderson et al. 2018), with product fusion."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.key, self.query, self.seen, self.asked = (_build_layer(width) for _ in range(4))
        self.score = nn.Linear(width, 1)

    def forward(
        self, question: Tensor, words: Tensor, word_mask: Tensor, objects: Tensor, mask: Tensor
    ) -> tuple[Tensor, Tensor]:
        scores = self.score(self.key(objects) * self.query(question)[:, None])[..., 0]
        attention = scores.masked_fill(~mask, -torch.inf).softmax(dim=-1)
        return self.seen((attention[..., None] * objects).sum(dim=1)) * self.asked(question), attention


class BAN(nn.Module):
    """Bilinear attention (Kim et al. 2018): G maps over word-object pairs, each a residual step."""

    def __init__(self, width: int, glimpses: int) -> None:
        super().__init__()
        self.key, self.query = _build_layer(width), _build_layer(width)
        self.score = nn.Parameter(torch.randn(glimpses, 1, width) / width**0.5)
        self.seen, self.asked = (
            nn.ModuleList(_build_layer(width) for _ in range(glimpses)) for _ in range(2)
        )
        self.out = nn.ModuleList(nn.Linear(width, width) for _ in range(glimpses))

    def forward(
        self, question: Tensor, words: Tensor, word_mask: Tensor, objects: Tensor, mask: Tensor
    ) -> tuple[Tensor, Tensor]:
        queries = self.query(words)
        queries = (queries[:, None] * self.score.to(queries.dtype)).flatten(1, 2)  # [B, G·L, H]
        scores = (queries @ self.key(objects).mT).unflatten(1, (len(self.out), -1))  # [B, G, L, n]
        pairs = word_mask[:, None, :, None] & mask[:, None, None]
        maps = scores.masked_fill(~pairs, -torch.inf).flatten(2).softmax(dim=-1).view_as(scores)
        for glimpse, seen, asked, out in zip(maps.unbind(1), self.seen, self.asked, self.out, strict=True):
            words = words + out((asked(words) * (glimpse @ seen(objects))).sum(dim=1))[:, None]
        return (words * word_mask[..., None]).sum(dim=1), maps.sum(dim=2).mean(dim=1)


class SMRL(nn.Module):
    """RUBi's baseline (Cadene et al. 2019): Block fusion with each object, then a maximum over objects.

    It has no attention. An object's share is that of the units in which it is the maximum.
    """

    def __init__(self, width: int, chunks: int = 8, rank: int = 4) -> None:
        super().__init__()
        size = width // chunks
        self.seen, self.asked, self.out = (nn.Linear(width, width) for _ in range(3))
        self.blocks = nn.Parameter(torch.randn(chunks, size, rank * size) / size**0.5)
        self.asked_blocks = nn.Parameter(torch.randn(chunks, size, rank * size) / size**0.5)

    def forward(
        self, question: Tensor, words: Tensor, word_mask: Tensor, objects: Tensor, mask: Tensor
    ) -> tuple[Tensor, Tensor]:
        chunks, size, _ = self.blocks.shape

        def compute_factors(vectors: Tensor, blocks: Tensor) -> Tensor:
            """[B, m, H] as [chunks, B, m, rank, size]."""
            parts = vectors.reshape(-1, chunks, size).transpose(0, 1) @ blocks
            return parts.view(chunks, *vectors.shape[:2], -1, size)

        asked = compute_factors(self.asked(question)[:, None], self.asked_blocks)
        fused = (compute_factors(self.seen(objects), self.blocks) * asked).sum(dim=3)
        fused = F.normalize(fused * (fused.abs() + 1e-2).rsqrt(), dim=-1)  # A signed root, smooth at 0.
        regions = self.out(fused.permute(1, 2, 0, 3).flatten(2))  # [B, n, H]
        joint, winners = regions.masked_fill(~mask[..., None], -torch.inf).max(dim=1)
        shares = torch.full_like(winners, 1 / winners.shape[1], dtype=torch.float32)
        return joint, shares.new_zeros(mask.shape).scatter_add(1, winners, shares)
