"""Constants that the peers share. The programs in weft/ say what they mean."""

BOX_WEIGHTS = (0.2, 0.06, 0.03, 0.01)
WAVE_WEIGHTS = (-205 / 72, 8 / 5, -1 / 5, 8 / 315, -1 / 560)
DIFFUSE_U, DIFFUSE_V, FEED, KILL = 0.16, 0.08, 0.04, 0.05
TAU = 3 / 20
OMEGA = 1.2
DIRECTIONS = tuple((dx, dy, 4 / 9 / 4 ** (dx * dx + dy * dy)) for dy in (-1, 0, 1) for dx in (-1, 0, 1))
DENS, UMOM, WMOM, RHOT = range(4)
GRAV, C0, GAMMA = 9.8, 27.5629410929725921, 1.40027894002789401


def heat_alpha(rank):
    return {2: 0.2, 3: 0.1}[rank]


def background(height):
    """Hydrostatic density, density * potential temperature, and pressure."""
    pressure = 1e5 * (1 - GRAV * height / (300 * 1004)) ** (1004 / 287)
    rt = (pressure / C0) ** (1 / GAMMA)
    return rt / 300, rt, pressure


def gray_scott(u, v, laplacian_u, laplacian_v):
    rate = u * v * v
    new_u = u + DIFFUSE_U * laplacian_u - rate + FEED * (1 - u)
    return new_u, v + DIFFUSE_V * laplacian_v + rate - (FEED + KILL) * v


def collide(arrived, name=lambda value: value):
    """The nine populations after relaxing. `name` marks a value that is used several times."""
    rho = name(sum(arrived[1:], arrived[0]))
    ux = name(sum(e[0] * f for e, f in zip(DIRECTIONS, arrived, strict=True) if e[0]) / rho)
    uy = name(sum(e[1] * f for e, f in zip(DIRECTIONS, arrived, strict=True) if e[1]) / rho)
    rest = name(1 - 1.5 * (ux * ux + uy * uy))
    relaxed = []
    for (dx, dy, weight), f in zip(DIRECTIONS, arrived, strict=True):
        along = dx * ux + dy * uy
        relaxed.append(f + OMEGA * (weight * rho * (rest + along * (3 + 4.5 * along)) - f))
    return relaxed
