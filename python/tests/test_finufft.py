"""Against the `finufft` wheel."""

import inspect
import warnings

import finufft
import larmor.finufft
import numpy as np
import pytest
from sums import distance, random, scattered

ours, theirs = larmor.finufft, finufft
FUNCTIONS = [name for name in dir(theirs) if name.startswith("nufft")]


def parameters(function):
    found = inspect.signature(function).parameters.values()
    return [(one.name, one.kind, one.default) for one in found]


def test_it_has_the_same_names_and_defaults():
    assert sorted(ours.__all__) == sorted([*FUNCTIONS, "Plan"])
    for name in ours.__all__:
        assert parameters(getattr(ours, name)) == parameters(getattr(theirs, name))
    for name, member in vars(theirs.Plan).items():
        if isinstance(member, property):
            assert isinstance(getattr(ours.Plan, name), property)
        elif not name.startswith("_"):
            assert parameters(getattr(ours.Plan, name)) == parameters(member)


class Case:
    def __init__(self, seed):
        rng = np.random.default_rng(seed)
        self.type, self.dim = 1 + seed % 3, 1 + seed // 3 % 3
        self.dtype = str(rng.choice(["complex64", "complex128"]))
        self.real = np.zeros(0, self.dtype).real.dtype
        self.eps = 10.0 ** -rng.integers(2, 5 if self.dtype == "complex64" else 12)
        self.modes = tuple(int(n) for n in rng.integers(5, 14, self.dim))
        self.batch = [(), (1,), (3,)][rng.integers(3)]
        self.options = {"eps": self.eps}
        if rng.integers(4):
            self.options["isign"] = int(rng.choice([-3, -1, 0, 1]))
        if rng.integers(2):
            self.options["modeord"] = int(rng.integers(2))
        if rng.integers(2):
            self.options |= {"upsampfac": 2.0, "nthreads": 1, "spread_sort": 0}
        self.rng = rng

    def columns(self, reach):
        count = self.rng.integers(20, 60)
        return list(
            self.rng.uniform(-reach, reach, (self.dim, count)).astype(self.real)
        )

    def data(self, shape):
        return random((*self.batch, *shape), self.rng.integers(99), self.dtype)

    def assert_alike(self, kind, actual, expected):
        assert type(actual) is type(kind.of(expected))
        actual = kind.to_numpy(actual)
        assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype)
        # Each library may be off by `eps`, and FINUFFT by a small multiple of it.
        assert distance(actual, expected) < 10 * self.eps


@pytest.mark.parametrize("seed", range(54))
def test_a_function_gives_the_same(kind, seed):
    case = Case(seed)
    points, frequencies = case.columns(9), case.columns(3)
    data = case.data(case.modes if case.type == 2 else points[0].shape)
    arrays = [*points, data, *(frequencies if case.type == 3 else [])]
    modes = [case.modes] if case.type == 1 else []
    name = f"nufft{case.dim}d{case.type}"
    expected = getattr(theirs, name)(*arrays, *modes, **case.options)

    arrays, options = (
        list(map(kind.of, arrays)),
        {"device": kind.device, **case.options},
    )
    case.assert_alike(kind, getattr(ours, name)(*arrays, *modes, **options), expected)
    out = kind.of(np.ones_like(expected))
    assert getattr(ours, name)(*arrays, out=out, **options) is out
    case.assert_alike(kind, out, expected)


@pytest.mark.parametrize("seed", range(54, 108))
def test_a_plan_gives_the_same_at_one_set_of_points_after_another(kind, seed):
    case = Case(seed)
    arguments = case.type, case.dim if case.type == 3 else case.modes, *case.batch
    options = {"dtype": case.dtype, **case.options}
    plan = ours.Plan(*arguments, device=kind.device, **options)
    peer = theirs.Plan(*arguments, **options)
    for name in "type", "dtype", "dim", "n_modes", "n_trans":
        assert getattr(plan, name) == getattr(peer, name)
    for _ in range(2):
        points = dict(zip("xyz", case.columns(3), strict=False))
        if case.type == 3:
            points |= zip("stu", case.columns(5), strict=False)
        peer.setpts(**points)
        plan.setpts(**{name: kind.of(column) for name, column in points.items()})
        data = case.data(case.modes if case.type == 2 else points["x"].shape)
        result = peer.execute(data)
        case.assert_alike(kind, plan.execute(kind.of(data)), result)
        case.assert_alike(
            kind, plan.execute_adjoint(kind.of(result)), peer.execute_adjoint(result)
        )


X, C = scattered(30, 1).ravel(), random(30, dtype="complex128")
NONE, F = X[:0], random((6, 5), dtype="complex128")


def executed(plan, points, *arrays):
    plan.setpts(*points)
    return plan.execute(*arrays)


def outcome(call, module):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            result = call(module)
        except (RuntimeError, TypeError, ValueError) as error:
            result = type(error)
    return result, [warning.category for warning in caught]


@pytest.mark.parametrize(
    "call",
    [
        lambda m: m.nufft1d1(X, C),
        lambda m: m.nufft1d1(X, C, 0),
        lambda m: m.nufft1d1(X, C, 1),
        lambda m: m.nufft1d1(X, C, -1),
        lambda m: m.nufft1d1(X, C, 4.0),
        lambda m: m.nufft1d1(X, C, [4]),
        lambda m: m.nufft1d1(X, C, (4, 4)),
        lambda m: m.nufft2d1(X, X, C, np.int32(4)),
        lambda m: m.nufft2d1(X, X[1:], C, 4),
        lambda m: m.nufft1d1(X, C[1:], 4),
        lambda m: m.nufft1d1(X, C.reshape(1, 1, -1), 4),
        lambda m: m.nufft1d1(X[:, None], C, 4),
        lambda m: m.nufft1d1(X, np.tile(C, 2), 4),
        lambda m: m.nufft1d1(X, np.tile(C, (0, 1)), 4),
        lambda m: m.nufft1d1(X.astype(int), C, 4),
        lambda m: m.nufft1d1(X.astype("float32"), C, 4, eps=1e-3),
        lambda m: m.nufft1d1(X, C.real.copy(), 4),
        lambda m: m.nufft2d1(X, X.astype("float32"), C, 4),
        lambda m: m.nufft1d1(NONE, C[:0], 4),
        lambda m: m.nufft1d2(NONE, C),
        lambda m: m.nufft1d2(X, C[:0]),
        lambda m: m.nufft1d3(NONE, C[:0], X),
        lambda m: m.nufft1d3(X, C, NONE),
        lambda m: m.nufft1d3(X, C, X[None]),
        lambda m: m.nufft2d3(X, X, C, X, X[1:]),
        lambda m: m.nufft3d2(X, X, X, F),
        lambda m: m.nufft1d2(X, F[None]),
        lambda m: m.nufft1d2(1000 * X, F),
        lambda m: m.nufft1d1(X, C, 4, np.zeros(5, complex)),
        lambda m: m.nufft1d1(X, C, out=np.zeros((1, 5), complex)),
        lambda m: m.nufft1d1(X, C, out=np.zeros((2, 5), complex)),
        lambda m: m.nufft1d1(X, C, out=np.zeros(5, "complex64")),
        lambda m: m.nufft1d1(X, C, out=np.zeros(10, complex)[::2]),
        lambda m: m.nufft1d1(X, C, out=np.frombuffer(bytes(80), complex)),
        lambda m: m.nufft1d1(X, C, 8, eps=1e-14),
        lambda m: m.nufft1d1(X, C, 8, eps=3e-16),
        lambda m: m.nufft1d1(X, C, 8, eps=0),
        lambda m: m.nufft1d1(X, C, 8, eps=np.nan),
        lambda m: m.nufft1d1(X, C, 8, eps=1e-20, allow_tol_too_small=1),
        lambda m: m.nufft1d1(X, C, 8, eps=5).shape,
        lambda m: m.nufft1d1(X, C, 8, modeord=2),
        lambda m: m.nufft1d1(X, C, 8, upsampfac=1.0),
        lambda m: m.nufft1d1(X, C, 8, upsampfac=0),
        lambda m: m.nufft1d1(X, C, 8, colour=1),
        lambda m: m.nufft1d1(X, C, 8, spread_kerpad=1),
        lambda m: m.nufft1d1(X, C, 8, fftw_lock_fun=None),
        lambda m: m.Plan(4, 4),
        lambda m: m.Plan(3, 4),
        lambda m: m.Plan(3, (2, 2)),
        lambda m: m.Plan(1, ()),
        lambda m: m.Plan(1, (2,) * 4),
        lambda m: m.Plan(1, 4, 0),
        lambda m: m.Plan(1, 4, dtype="float32"),
        lambda m: executed(m.Plan(1, [4, 3]), [X], C),
        lambda m: executed(m.Plan(1, [4]), [X, X], C),
        lambda m: executed(m.Plan(3, 1), [X], C),
        lambda m: executed(m.Plan(1, 4, 2), [X], C),
        lambda m: executed(m.Plan(2, (5, 6)), [X, X], F),
        lambda m: executed(m.Plan(2, (6, 5)), [X, X], F, np.zeros(29, complex)),
    ],
)
def test_odd_and_bad_input_has_the_same_outcome(call):
    (actual, warned), (expected, expected_warnings) = (
        outcome(call, ours),
        outcome(call, theirs),
    )
    assert warned == expected_warnings
    if isinstance(expected, np.ndarray):
        np.testing.assert_allclose(actual, expected, atol=1e-4, strict=True)
    else:
        assert actual == expected


def test_strided_input_and_an_output_that_is_the_input_are_right():
    expected = theirs.nufft1d1(X, C, 30)
    assert distance(ours.nufft1d1(X[::-1], C[::-1], 30), expected) < 1e-5
    both = C.copy()
    assert distance(ours.nufft1d1(X, both, out=both), expected) < 1e-5


def test_what_it_cannot_compute_is_an_error():
    with pytest.raises(RuntimeError, match="spreadinterponly"):
        ours.nufft1d1(X, C, 8, spreadinterponly=1)
    plan = ours.Plan(1, 8)
    plan.setpts(X)
    with pytest.raises(RuntimeError, match="finite"):
        plan.setpts(X * np.nan)
    with pytest.raises(RuntimeError, match="setpts"):
        plan.execute(C)
