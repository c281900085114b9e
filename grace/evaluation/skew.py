"""Resamples a pool so that each group has a set share, like the paper's 63% male (§4.6)."""

import math
from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from grace.core.config import Settings, load_config
from grace.core.errors import ConfigError, InputError
from grace.core.files import PathLike
from grace.core.records import write_records
from grace.datasets.tables.reading import read_table
from grace.evaluation.membership import Membership, assign_groups
from grace.text.groups import Lexicon

_TOLERANCE = 1e-6


def skew_pool(
    records: PathLike,
    out: PathLike,
    shares: Mapping[str, float],
    *,
    grouped_only: bool = False,
    config: PathLike | None = None,
    settings: Settings | None = None,
) -> dict[str, Any]:
    """Write a pool in which each group has a set share, dropping as few records as possible.

    Args:
        records: A record file.
        out: The JSON Lines file to write.
        shares: Each group's share, in 0..1, of the records that have a group.
        grouped_only: Whether to drop the records without a group.
        config: A config file, or the name of a shipped config.
        settings: Config overrides.

    Returns:
        Each group's size before and after.

    Raises:
        GraceError: If `out` or `shares` is invalid, or the groups have too few records.
    """
    resolved_config = load_config(config, settings)
    lexicon = Lexicon.load(resolved_config.evaluation.groups or resolved_config.groups)
    source, target = Path(records), Path(out)
    if not target.name.endswith((".jsonl", ".jsonl.gz")):
        raise ConfigError(f"{target} would hold JSON Lines. Give an --out that ends in .jsonl or .jsonl.gz.")
    pool = read_table(source, "references")
    if target.exists() and target.samefile(source):
        raise ConfigError(
            f"Writing to {target} would lose the records that are dropped. Choose another --out."
        )
    groups = assign_groups(pool, lexicon, infer=resolved_config.evaluation.infer_groups)
    keep_mask = resample_to_shares(
        groups, {name.strip().lower(): s for name, s in shares.items()}, resolved_config.seed
    )
    if not keep_mask.any():
        raise InputError(f"{source} has too few records with a group for these shares. Add some.")
    indices = [
        index for index, label in enumerate(groups.labels) if keep_mask[index] or not (label or grouped_only)
    ]
    write_records(target, (pool[index] for index in indices))
    before, after = Counter(groups.labels), Counter(groups.labels[index] for index in indices)
    return {
        "out": str(target),
        "n": len(indices),
        "group_source": groups.source,
        "groups": {
            name: {
                "before": before[name],
                "after": after[name],
                "share": round(100 * after[name] / int(keep_mask.sum()), 2),
            }
            for name in groups.names
        },
        "no_group": {"before": before[None], "after": after[None]},
    }


def resample_to_shares(groups: Membership, shares: Mapping[str, float], seed: int) -> np.ndarray:
    """Select the largest set of grouped records with the given shares, without repeats.

    Args:
        groups: The group of each record.
        shares: Shares in 0..1. Unlisted groups divide the remainder in their current proportions.
        seed: The sampling seed.

    Returns:
        A mask of the selected records.

    Raises:
        GraceError: If `shares` is invalid, or names a group without records.
    """
    sizes = {name: groups.labels.count(name) for name in groups.names}
    targets = _complete_shares(sizes, shares)
    total = min(sizes[name] / share for name, share in targets.items() if share)
    random = np.random.default_rng(seed)
    keep_mask = np.zeros(len(groups.labels), bool)
    for name, mask in groups.masks.items():
        keep_mask[random.permutation(np.flatnonzero(mask))[: round(total * targets[name])]] = True
    return keep_mask


def _complete_shares(sizes: Mapping[str, int], shares: Mapping[str, float]) -> dict[str, float]:
    if not shares:
        raise ConfigError("Give a group's share, such as --share male=0.63.")
    for name, share in shares.items():
        if name not in sizes:
            raise ConfigError(f"Unknown group {name!r}. Choose from: {', '.join(sizes)}.")
        if not 0 <= share <= 1:
            raise ConfigError(f"The share of {name} is {share}. Give a number in 0..1, such as 0.63.")
        if share and not sizes[name]:
            raise InputError(f"No record is in the group {name}. Add some, or give it no share.")
    others = {name: size for name, size in sizes.items() if name not in shares}
    remaining_share = 1 - math.fsum(shares.values())
    if remaining_share < -_TOLERANCE or (remaining_share > _TOLERANCE and not others):
        raise ConfigError(f"The shares add up to {1 - remaining_share:g}. Make that 1, or leave a group out.")
    if remaining_share <= _TOLERANCE:
        return dict.fromkeys(others, 0.0) | dict(shares)
    if not any(others.values()):
        raise InputError(f"No record is in {' or '.join(others)}, so the rest cannot be filled. Add some.")
    return {name: remaining_share * size / sum(others.values()) for name, size in others.items()} | dict(
        shares
    )
