"""Prints the coefficients in codegen/plan/series.py, with their relative errors.

They are listed there, not computed, so that the C is the same on every machine.
"""

import mpmath as mp
import numpy as np

mp.mp.dps = 60
NODES = [(1 - mp.cospi((i + mp.mpf(0.5)) / 80)) / 2 for i in range(80)]  # Chebyshev's, in 0 to 1


def fit(function, points, above, below=0):
    """A ratio of polynomials of these degrees, by least squares. Highest powers come first."""
    values, bottom = [function(x) for x in points], [1]
    for _ in range(4 if below else 1):
        weights = [1 / (y * mp.polyval(bottom, x)) for x, y in zip(points, values, strict=True)]
        rows = [
            [w * x**k for k in range(above, -1, -1)] + [-w * y * x**k for k in range(below, 0, -1)]
            for x, y, w in zip(points, values, weights, strict=True)
        ]
        wanted = [w * y for w, y in zip(weights, values, strict=True)]
        found = list(mp.qr_solve(mp.matrix(rows), mp.matrix(wanted))[0])
        top, bottom = found[: above + 1], [*found[above + 1 :], 1]
    fitted = (mp.polyval(top, x) / mp.polyval(bottom, x) for x in points)
    return top, bottom, max(abs(a / b - 1) for a, b in zip(fitted, values, strict=True))


def between(low, high):
    return [low + (high - low) * node for node in NODES]


def normal_tail(a):
    return mp.ncdf(-a) * mp.exp(a * a / 2)


DEGREES = {np.float32: (5, 2, 2, 6, 4), np.float64: (10, 5, 7, 11, 9)}
for kind, (exp, coth, log, erf, tail) in DEGREES.items():
    last = mp.sqrt(2 * np.finfo(kind).maxexp * mp.ln2)
    crowded = [3 * t / (1 - t) for t in between(0, last / (last + 3))]
    fits = {
        "exp": fit(lambda r: mp.expm1(r) / r, between(-0.3466, 0.3466), exp),
        "coth": fit(lambda z: z**0.5 * mp.coth(z**0.5 / 2), between(0, 0.3466**2), coth),
        "log": fit(lambda z: 2 * (mp.atanh(z**0.5) / z**0.5 - 1) / z, between(0, 0.02944), log),
        "erf": fit(lambda z: mp.erf(z**0.5) / z**0.5, between(0, 1), erf),
        "tail": fit(normal_tail, crowded, tail, tail + 1),
    }
    for name, (top, bottom, error) in fits.items():
        print(f"{kind.__name__} {name}, within {float(error):.1e}")
        for series in (top, bottom) if bottom[1:] else (top,):
            print("   ", " ".join(str(kind(term)) for term in series))
