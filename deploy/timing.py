"""How far each layer runs behind the input on the chip, where every projection takes a step."""

from oddspike.errors import OddspikeError
from oddspike.network import INPUT, AnyLayer, Network, Projection


def lags(network: Network) -> dict[str, int]:
    """The smallest lags, in steps, at which every spike can arrive when the network needs it."""
    lag = {INPUT: 0} | {layer.name: 1 for layer in network.layers}
    for _ in lag:
        late = None
        for layer in network.layers:
            for projection in layer.projections:
                if (extra := extra_delay(lag, layer, projection)) < 0:
                    lag[layer.name] -= extra
                    late = layer.name
        if late is None:
            return lag
    raise OddspikeError(
        f"layer {late!r} is in or behind a loop with fewer steps of delay than projections, but on "
        "the chip every projection takes a step. Lengthen the delay of the feedback."
    )


def extra_delay(lag: dict[str, int], layer: AnyLayer, projection: Projection) -> int:
    """The synaptic delay that the chip must add to the one step that it takes anyway."""
    return int(lag[layer.name] - lag[projection.source] + projection.delay - 1)


def output_lag(network: Network) -> int:
    """The steps that pass before every output has answered an input."""
    return max(map(lags(network).__getitem__, network.outputs))
