"""The coded matrix against the dummy matrix that it stands for."""

import numpy as np
from hypothesis import given, strategies as st
from numpy.testing import assert_allclose

import steelyard as sy
from steelyard.auxiliaries.coded import Coded

shapes = st.tuples(
    st.sampled_from([1, 7, 300, 3000]),
    st.lists(st.sampled_from([1, 2, 3, 9, 70]), max_size=5),
    st.integers(0, 3),
).filter(lambda shape: shape[1] or shape[2])


def matrices(shape, averaged, rng):
    rows, sizes, numerics = shape
    codes = np.array([rng.integers(0, size, rows) for size in sizes], dtype=np.uint16)
    numeric = rng.normal(3, 1, (rows, numerics))
    dense = np.hstack(
        [*(np.eye(size)[code] for size, code in zip(sizes, codes, strict=True)), numeric]
    )
    x = Coded(codes.reshape(len(sizes), rows), tuple(sizes), numeric)
    if averaged:
        groups = np.unique(rng.integers(0, rows // 2 + 1, rows), return_inverse=True)[1]
        x = x.averaged(groups)
        dense = np.array([dense[groups == g].mean(axis=0) for g in range(groups.max() + 1)])
    return x, dense


@given(shapes, st.booleans(), st.integers(0, 1000))
def test_every_operation_equals_the_dense_one(shape, averaged, seed):
    rng = np.random.default_rng(seed)
    x, dense = matrices(shape, averaged, rng)
    weights, coefficients = rng.normal(size=(2, len(dense))), rng.normal(size=(2, dense.shape[1]))
    rows = rng.integers(0, len(dense), 5)
    assert_allclose(x.dense(), dense)
    assert_allclose(x.sparse().toarray(), dense)
    assert_allclose(x.take(rows).dense(), dense[rows])
    assert_allclose(x.totals(weights), weights @ dense, atol=1e-9)
    assert_allclose(x.dot(coefficients), coefficients @ dense.T, atol=1e-9)
    assert_allclose(x.gram(weights[0]), dense.T * weights[0] @ dense, atol=1e-9)


@given(shapes, st.booleans(), st.integers(0, 1000))
def test_normal_equations_give_the_least_squares_fit(shape, averaged, seed):
    rng = np.random.default_rng(seed)
    x, dense = matrices(shape, averaged, rng)
    weights, y = rng.uniform(1, 5, len(dense)), rng.normal(size=len(dense))
    root = np.sqrt(weights)
    best, _, rank, _ = np.linalg.lstsq(dense * root[:, None], y * root, rcond=1e-9)
    normal = sy.Regression(x, weights).normal
    assert normal.rank == rank
    assert_allclose(x.dot(normal.solve(x.totals(weights * y))), dense @ best, atol=1e-6)
