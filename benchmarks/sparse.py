"""EvAn's generator: sparse, as its dense twin, and in spconv, as activity varies.

    python benchmarks/sparse.py DATA [DATA ...]

Inputs are the time surfaces of DATA/train that lie nearest to each share of active pixels, and, as
the worst case, pixels scattered at random. Times are CPU time on one thread, the least of several
rounds, and include finding the sites and building their tables.
"""

import argparse
import time
import warnings

import numpy as np
import spconv.pytorch as spconv
import torch

from oddspike.data import DatasetFolder, denoise, to_last_times
from oddspike.models.evan.flops import measure, table5_flops
from oddspike.models.evan.generator import DenseGenerator, SparseGenerator
from oddspike.models.evan.sparse import Sites

SHARES = (0.01, 0.02, 0.05, 0.10, 0.20)
N_SURFACES, N_ROUNDS = 32, 3


class Peer(torch.nn.Module):
    """The same network and weights in spconv, which has no unpooling: that is an index_select."""

    def __init__(self, ours):
        super().__init__()
        self.down, self.up = (
            torch.nn.ModuleList(self.layer(conv, depth) for depth, conv in enumerate(half))
            for half in (ours.down, ours.up)
        )
        self.pool = spconv.SparseMaxPool2d(2, 2)

    @staticmethod
    def layer(ours, depth):
        conv = spconv.SubMConv2d(ours.in_channels, ours.out_channels, 3, indice_key=f"at{depth}")
        conv.weight.data.copy_(ours.kernel().permute(0, 2, 3, 1))
        conv.bias.data.copy_(ours.bias)
        return conv

    def forward(self, images):
        at = images[:, 0].nonzero()
        features = images[:, 0][tuple(at.T)][:, None]
        shape = list(images.shape[2:])
        x = spconv.SparseConvTensor(features, at.int().contiguous(), shape, len(images))
        return self.level(0, x).dense()

    def level(self, depth, x):
        x = self.down[depth](x)
        x = x.replace_feature(x.features.relu_())
        if depth + 1 < len(self.down):
            deeper = self.level(depth + 1, self.pool(x))
            rows = torch.zeros(x.batch_size, *deeper.spatial_shape, dtype=torch.int64)
            rows[tuple(deeper.indices.T)] = torch.arange(len(deeper.indices))
            image, row, column = x.indices.T
            parents = rows[image, row >> 1, column >> 1]
            x = x.replace_feature(deeper.features.relu_().index_select(0, parents) + x.features)
        return self.up[depth](x)


def inputs(folders):
    """Batches of surfaces, by name."""
    surfaces = np.concatenate(
        [
            to_last_times(denoise(r.events, r.sensor_size, 30_000), r.sensor_size).max(1)[::4]
            for folder in folders
            for r in DatasetFolder(folder).recordings("train")
        ]
    )
    shares = (surfaces > 0).mean((1, 2))
    for share in SHARES:
        nearest = np.abs(shares - share).argsort()[:N_SURFACES]
        yield "scenes", torch.from_numpy(surfaces[nearest, None])
    scattered = torch.rand(N_SURFACES, 1, *surfaces.shape[1:])
    yield "scattered", scattered * (scattered > 0.95)


def best_ms(function, images, at_once):
    rounds = []
    for _ in range(N_ROUNDS + 1):
        start = time.process_time()
        for batch in images.split(at_once):
            function(batch)
        rounds.append(time.process_time() - start)
    return min(rounds) / len(images) * 1e3


@torch.no_grad()
def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", nargs="+")
    warnings.filterwarnings("ignore", module="spconv")
    torch.set_num_threads(1)
    torch.manual_seed(0)
    generator = SparseGenerator(1, 1)
    twin, peer = DenseGenerator(generator), Peer(generator)

    def ours(images):
        sites = Sites(images[:, 0] > 0)
        return sites.scatter(generator(sites.gather(images), sites))

    print("| input | active | FLOPs | sparse ms | dense ms | spconv ms | dense ÷ sparse | singly |")
    print("|---|---|---|---|---|---|---|---|")
    for name, images in inputs(parser.parse_args().data):
        torch.testing.assert_close(ours(images), peer(images), atol=1e-4, rtol=1e-4)
        flops = sum(table5_flops(measure(Sites(images[:, 0] > 0))).values()) / len(images)
        # Each form is timed at the batch size that suits it, and then one surface at a time.
        sparse, theirs = (best_ms(f, images, N_SURFACES) for f in (ours, peer))
        dense = min(best_ms(twin, images[:16], at_once) for at_once in (4, 16))
        singly = [best_ms(f, images[:8], 1) for f in (ours, twin, peer)]
        print(
            f"| {name} | {(images > 0).float().mean():.1%} | {flops:.2g} | {sparse:.2f} "
            f"| {dense:.2f} | {theirs:.2f} | {dense / sparse:.1f}× "
            f"| {' / '.join(f'{ms:.1f}' for ms in singly)} |"
        )


if __name__ == "__main__":
    main()
