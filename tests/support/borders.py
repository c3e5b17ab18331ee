"""What other libraries call our borders."""

_ALIKE = {border: border for border in ("constant", "replicate", "reflect", "symmetric", "wrap")}
NUMPY_BORDERS = _ALIKE | {"replicate": "edge"}
SCIPY_BORDERS = _ALIKE | {"replicate": "nearest", "reflect": "mirror", "symmetric": "reflect"}
