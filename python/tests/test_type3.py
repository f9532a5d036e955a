import larmor
import numpy as np
import pytest
from sums import distance, random, scattered


@pytest.mark.parametrize(
    ("axes", "dtype", "tol"),
    [(1, "complex128", 1e-10), (2, "complex64", 1e-4), (3, "complex64", 1e-3)],
)
def test_it_equals_the_sums(kind, axes, dtype, tol):
    positions, frequencies = 100 + scattered(70, axes), 2 * scattered(90, axes, 1)
    plan = larmor.Type3(
        kind.of(positions),
        kind.of(frequencies),
        batch=2,
        tol=tol,
        dtype=dtype,
        device=kind.device,
    )
    weights = np.linspace(0, 1, 90)
    plan.set_weights(weights)
    a = np.exp(-1j * frequencies @ positions.T)
    x, y = random((2, 70), dtype=dtype), random((2, 90), 1, dtype)
    assert distance(kind.to_numpy(plan.forward(kind.of(x))), x @ a.T) < tol
    assert distance(kind.to_numpy(plan.adjoint(kind.of(y))), y @ a.conj()) < tol
    normal = (weights * (x @ a.T)) @ a.conj()
    assert distance(kind.to_numpy(plan.normal(kind.of(x))), normal) < 2 * tol


@pytest.mark.parametrize(
    ("positions", "frequencies", "cause"),
    [
        (scattered(axes=2), scattered(axes=3), "frequencies"),
        (np.zeros((2, 2, 2)), scattered(), "`positions` has shape"),
        (scattered(), np.zeros((2, 2, 2)), "`frequencies` has shape"),
        ([np.inf], [1.0], "finite"),
        (1e6 * scattered(), 1e6 * scattered(), "limit"),
    ],
)
def test_clouds_that_do_not_fit_are_refused(positions, frequencies, cause):
    with pytest.raises(ValueError, match=cause):
        larmor.Type3(positions, frequencies)
