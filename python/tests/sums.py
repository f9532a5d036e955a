"""Seeded inputs, and the transform as a dense matrix."""

import numpy as np

SHAPE = (12, 10)


def random(shape, seed=0, dtype="complex64"):
    rng = np.random.default_rng(seed)
    return (rng.normal(size=shape) + 1j * rng.normal(size=shape)).astype(dtype)


def scattered(samples=300, axes=2, seed=0):
    return np.random.default_rng(seed).uniform(-np.pi, np.pi, (samples, axes))


def radial(spokes, readout):
    angles = np.arange(spokes) * np.pi * (5**0.5 - 1) / 2
    radii = (np.arange(readout) - readout // 2) * 2 * np.pi / readout
    directions = np.stack([np.cos(angles), np.sin(angles)], -1)
    return (directions[:, None] * radii[:, None]).reshape(-1, 2)


def matrix(points, shape=SHAPE):
    pixels = np.indices(shape).reshape(len(shape), -1).T - np.array(shape) // 2
    return np.exp(-1j * points @ pixels.T)


def distance(actual, expected):
    return np.linalg.norm(actual.ravel() - expected.ravel()) / np.linalg.norm(expected)
