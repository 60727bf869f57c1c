"""The energy of arithmetic alone, for comparing networks with each other."""

from collections.abc import Iterable

from oddspike.ops import LayerOps

SOURCE = (
    "Horowitz, ISSCC 2014 (read second-hand): 45 nm arithmetic without memory, which compares "
    "networks with each other and never with a figure for a chip"
)
_ADD_AND_MAC_PJ = {"fp32": (0.9, 4.6), "int8": (0.03, 0.23)}


def arithmetic_energy_uj(layers: Iterable[LayerOps]) -> dict[str, float]:
    """In each precision. A neuron's update counts as an addition."""
    counts = [(a.accumulates + a.neuron_updates, a.multiply_accumulates) for a in layers]
    return {
        precision: 1e-6 * sum(adds * add_pj + macs * mac_pj for adds, macs in counts)
        for precision, (add_pj, mac_pj) in _ADD_AND_MAC_PJ.items()
    }
