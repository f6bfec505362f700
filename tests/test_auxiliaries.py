"""The coded matrix against the dummy matrix that it stands for."""

import numpy as np
import pytest
from hypothesis import given, strategies as st
from numpy.testing import assert_allclose

import steelyard as sy
from steelyard.auxiliaries.coded import Coded, Spread

shapes = st.tuples(
    st.sampled_from([1, 7, 300, 3000]),
    st.lists(st.sampled_from([1, 2, 3, 9, 70]), max_size=5),
    st.integers(0, 3),
).filter(lambda shape: shape[1] or shape[2])
forms = st.sampled_from(["coded", "averaged", "spread"])


def matrices(shape, form, rng):
    rows, sizes, numerics = shape
    codes = np.array([rng.integers(0, size, rows) for size in sizes], dtype=np.uint16)
    numeric = rng.normal(3, 1, (rows, numerics))
    dense = np.hstack(
        [*(np.eye(size)[code] for size, code in zip(sizes, codes, strict=True)), numeric]
    )
    x = Coded(codes.reshape(len(sizes), rows), tuple(sizes), numeric)
    if form == "averaged":
        groups = np.unique(rng.integers(0, rows // 2 + 1, rows), return_inverse=True)[1]
        x = x.averaged(groups)
        dense = np.array([dense[groups == g].mean(axis=0) for g in range(groups.max() + 1)])
    if form == "spread" and sizes and sizes[0] > 1:  # the first margin's last level is its blanks
        blank, shares = sizes[0] - 1, np.zeros(dense.shape[1] - 1)
        shares[:blank] = rng.dirichlet(np.ones(blank))
        x = Spread(x, np.array([blank]), shares[None, : x.levels - 1], True)
        dense = np.delete(dense, blank, axis=1) + np.outer(dense[:, blank], shares)
    return x, dense


@given(shapes, forms, st.integers(0, 1000))
def test_every_operation_equals_the_dense_one(shape, form, seed):
    rng = np.random.default_rng(seed)
    x, dense = matrices(shape, form, rng)
    weights, coefficients = rng.normal(size=(2, len(dense))), rng.normal(size=(2, dense.shape[1]))
    rows = rng.integers(0, len(dense), 5)
    assert_allclose(x.dense(), dense)
    assert_allclose(x.sparse().toarray(), dense)
    assert_allclose(x.take(rows).dense(), dense[rows])
    assert_allclose(x.totals(weights), weights @ dense, atol=1e-9)
    assert_allclose(x.dot(coefficients), coefficients @ dense.T, atol=1e-9)
    assert_allclose(x.gram(weights[0]), dense.T * weights[0] @ dense, atol=1e-9)
    assert_allclose(x.with_constant().dense(), np.insert(dense, 0, 1, axis=1))
    assert_allclose(x.variances(np.ones(len(dense))), dense.var(axis=0), atol=1e-9)


@given(shapes, forms, st.integers(0, 1000))
def test_normal_equations_give_the_least_squares_fit(shape, form, seed):
    rng = np.random.default_rng(seed)
    x, dense = matrices(shape, form, rng)
    weights, y = rng.uniform(1, 5, len(dense)), rng.normal(size=len(dense))
    root = np.sqrt(weights)
    best, _, rank, _ = np.linalg.lstsq(dense * root[:, None], y * root, rcond=1e-9)
    normal = sy.Regression(x, weights).normal
    assert normal.rank == rank
    assert_allclose(x.dot(normal.solve(x.totals(weights * y))), dense @ best, atol=1e-6)


@pytest.mark.parametrize("size", [1, 4])
def test_leaving_clusters_out_of_a_large_margin_equals_refitting(size):
    rng = np.random.default_rng(1)
    x, dense = matrices((1200, [3, 70], 2), "coded", rng)
    weights, y, clusters = rng.uniform(1, 5, 1200), rng.normal(size=1200), np.arange(1200) // size
    found = sy.Regression(x, weights).left_out(clusters).residuals(y)
    for cluster in range(12):
        own = clusters == cluster
        root = np.sqrt(weights * ~own)
        best = np.linalg.lstsq(dense * root[:, None], y * root, rcond=1e-9)[0]
        assert_allclose(found[own], (y - dense @ best)[own], atol=1e-8)
