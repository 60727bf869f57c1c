"""Floating-point operations of each layer, by the formulas of the paper's Table 5."""

from collections.abc import Sequence
from dataclasses import dataclass

from oddspike.models.evan.generator import WIDTHS
from oddspike.models.evan.sparse import TAPS, Sites
from oddspike.ops import LayerOps


@dataclass(frozen=True)
class Level:
    """The activity at one resolution of the generator."""

    pixels: float
    """The paper's mn."""
    sites: float
    """The paper's N_a."""
    pairs: float
    """N_a × N_k²: the taps, over all sites, that fall on a site."""

    def dense(self) -> "Level":
        return Level(self.pixels, self.pixels, TAPS * self.pixels)


def measure(sites: Sites) -> list[Level]:
    """The activity at each resolution, from the finest."""
    levels = []
    for _ in WIDTHS:
        levels.append(Level(sites.mask.numel(), sites.count, sites.pairs))
        sites = sites.coarser
    return levels


def table5_flops(
    levels: Sequence[Level], in_channels: int = 1, out_channels: int = 1
) -> dict[str, float]:
    """The FLOPs of every convolution, ReLU and pooling, by name. Pass ``dense()`` for the twin."""
    flops = {}
    for i, (level, inner) in enumerate(zip(levels, WIDTHS, strict=True)):
        n_in, n_out = (WIDTHS[i - 1],) * 2 if i else (in_channels, out_channels)
        flops[f"down.{i}"] = inner * (2 * level.pairs * n_in - level.sites)
        flops[f"down.{i}.relu"] = inner * level.sites
        if i + 1 < len(WIDTHS):
            flops[f"down.{i}.pool"] = inner * level.sites  # each site lies in one block
        flops[f"up.{i}"] = n_out * (2 * level.pairs * inner - level.sites)
        if i > 0:
            flops[f"up.{i}.relu"] = n_out * level.sites
    return flops


def generator_ops(levels: Sequence[Level], in_channels: int, out_channels: int) -> list[LayerOps]:
    """The same work under the project's rule, in which a multiply-accumulate is always 2.

    A layer's accumulates are its ReLU and the pooling after it, or the skip connection before it.
    """
    down, up = [], []
    for i, (level, inner) in enumerate(zip(levels, WIDTHS, strict=True)):
        n_in, n_out = (WIDTHS[i - 1],) * 2 if i else (in_channels, out_channels)
        joins = inner if i + 1 < len(WIDTHS) else 0
        down.append(_layer(f"generator.down.{i}", level, n_in * inner, inner + joins))
        up.append(_layer(f"generator.up.{i}", level, inner * n_out, joins + n_out))
    return down + up[::-1]


def _layer(name: str, level: Level, weights_per_tap: int, steps_per_site: int) -> LayerOps:
    return LayerOps(
        name,
        accumulates=level.sites * steps_per_site,
        multiply_accumulates=level.pairs * weights_per_tap,
        active_sites=level.sites,
        sites=level.pixels,
        dense_multiply_accumulates=level.dense().pairs * weights_per_tap,
    )
