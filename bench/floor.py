"""A lower bound on what any plan of a two-dimensional mesh pays above the rack switch.

A rack or pod that holds k cells of the mesh has at least `boundary(k)` traffic leaving it, so each
can hold cells at no less than some traffic per cell. Filling the cheapest first gives the bound.
"""

from collections import Counter
from collections.abc import Iterable

from clusters import GPUS, Cluster, Mesh

Axis = tuple[int, int]  # size and traffic


def _open_lines(lines: int, cells: int, along: Axis) -> int:
    """The least traffic that leaves `lines` rings when they hold `cells` between them."""
    size, traffic = along
    full = max(0, min(lines, (cells - lines) // (size - 1))) if size > 1 else lines
    return (lines - full) * traffic * (2 if size > 2 else 1)


def _boundary(cells: int, across: Axis, down: Axis) -> int:
    least = []
    for rows in range(-(-cells // across[0]), min(cells, down[0]) + 1):
        # A ring can be full only if the cells span its whole axis.
        for columns in {-(-cells // rows), min(cells, across[0])}:
            by_row = _open_lines(rows, cells if columns == across[0] else 0, across)
            by_column = _open_lines(columns, cells if rows == down[0] else 0, down)
            least.append(by_row + by_column)
    return min(least)


def _least_cut(capacities: Iterable[int], across: Axis, down: Axis) -> float:
    total = across[0] * down[0]
    sizes = sorted((min(capacity, total) for capacity in capacities), reverse=True)
    per_cell = [float("inf")]
    for cells in range(1, sizes[0] + 1):
        per_cell.append(min(per_cell[-1], _boundary(cells, across, down) / cells))
    cut, left = 0.0, total
    for size in sizes:
        cut += min(size, left) * per_cell[size] / 2
        left -= min(size, left)
    return cut


def above_rack(cluster: Cluster, mesh: Mesh) -> float | None:
    """None unless the mesh has two axes, or three with each tp group filling a host."""
    axes = [(size, traffic) for _, size, traffic in mesh.axes]
    cells_in_host = GPUS
    if mesh.tp_in_host:
        axes = [(size, GPUS * traffic) for name, size, traffic in mesh.axes if name != "tp"]
        cells_in_host = 1
    if len(axes) != 2:
        return None
    racks = [cells_in_host * len(hosts) for hosts in cluster.racks().values()]
    pods = [cells_in_host * count for count in Counter(host[0] for host in cluster.free).values()]
    return 16 * _least_cut(racks, *axes) + 32 * _least_cut(pods, *axes)
