import numpy as np
import pandas as pd
import pytest
from scipy import sparse, stats
from spiked_support import PAPER_PRIOR, STUDENT, fisher, model
from threadpoolctl import threadpool_info

import symlr
from symlr.api.data import read_data
from symlr.machine import blas_threads
from symlr.matrices.entrywise import stored_operators
from symlr.matrices.lanczos import density, top
from symlr.matrices.operators import Rectangle, store
from symlr.priors.vectors import tensor_power

RNG = np.random.default_rng(0)


def symmetric(n, draw=RNG.standard_normal):
    lower = np.tril(draw((n, n)), -1)
    return lower + lower.T


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("columns", [1, 5])
def test_two_triangles_share_one_square(dtype, columns):
    y, block = symmetric(700), RNG.standard_normal((700, columns))
    first, second = store(read_data(y, True).data, [np.sin, np.square], np.full(y.shape, np.nan, dtype), threads=2)
    tolerance = 2000 * float(np.finfo(dtype).eps)
    assert first.matmat(block) == pytest.approx(np.sin(y) @ block, abs=tolerance)
    assert second.matmat(block) == pytest.approx(y**2 @ block, abs=tolerance)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("columns", [1, 5])
def test_products_with_a_rectangle(dtype, columns):
    y, left, right = (RNG.standard_normal(shape) for shape in ((30, 70), (30, columns), (70, columns)))
    matrix, tolerance = Rectangle(y.astype(dtype)), 200 * float(np.finfo(dtype).eps)
    assert matrix.matmat(right) == pytest.approx(y @ right, abs=tolerance)
    assert matrix.rmatmat(left) == pytest.approx(y.T @ left, abs=tolerance)


def test_only_one_blas_keeps_its_threads():
    def threads():
        return sorted(pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas")

    before = threads()
    with blas_threads(2):
        assert threads() == [1] * (len(before) - 1) + [2]
    assert threads() == before


@pytest.mark.parametrize("shape", [(300, 300), (40, 9000)])
def test_stored_streamed_and_sparse_products_agree(shape):
    is_square = shape[0] == shape[1]
    y = symmetric(300, lambda size: RNG.poisson(0.1, size)) if is_square else RNG.poisson(0.1, shape)
    y = np.where(y == 2, np.nan, y)
    whole = np.nan_to_num(np.cos(y)) - np.eye(*shape) * is_square
    left, right = (RNG.standard_normal((size, 2)) for size in shape)
    for given, memory in ((y, 1e9), (y, 0), (sparse.coo_array(y), 0)):
        (matrix,) = stored_operators(read_data(given, None).data, [np.cos], np.float64, memory, 1)
        assert matrix.matmat(right) == pytest.approx(whole @ right, abs=1e-9)
        assert matrix.rmatmat(left) == pytest.approx(whole.T @ left, abs=1e-9)


def test_lanczos_finds_a_repeated_value_and_survives_a_zero_matrix():
    basis = np.linalg.qr(RNG.standard_normal((30, 2)))[0]
    assert top(Rectangle(basis @ basis.T), 3, True, 1e-10, RNG).values == pytest.approx([1, 1, 0], abs=1e-9)
    assert not top(Rectangle(np.zeros((9, 5))), 2, False, 1e-6, RNG).values.any()


def test_lanczos_quadrature_gives_the_semicircle():
    n = 2600
    values, shares = density(Rectangle(symmetric(n).astype(np.float32) / np.float32(n**0.5)), True, RNG)
    assert [shares @ values**power for power in (0, 2, 4)] == pytest.approx([1, 1, 2], rel=0.1)


def test_the_fisher_matrix_and_its_spectrum():
    spiked = model("abs(z + w)", PAPER_PRIOR)
    y = spiked.sample(1, n=400, rng=0).y
    matrix = spiked.fisher.matrix(y, dtype=np.float64)
    assert matrix == pytest.approx((y**2 - 1) / 2 * (1 - np.eye(400)))
    assert spiked.fisher.matrix(y).dtype == np.float32
    values, vectors = spiked.spectrum(y, count=3)
    exact, basis = np.linalg.eigh(matrix / np.sqrt(400 / 2))
    assert values == pytest.approx(exact[:-4:-1], rel=1e-5)
    assert np.abs(np.sum(vectors * basis[:, :-4:-1], axis=0)) == pytest.approx(1, abs=1e-4)


def test_the_spectrum_of_a_rectangle():
    y = model(aspect=0.5).sample(2, n=200, rng=0).y
    values, left, right = model(aspect=0.5).spectrum(y, count=2, dtype=np.float64)
    assert values == pytest.approx(np.linalg.svd(y / 200**0.5)[1][:2])
    assert y @ right / 200**0.5 == pytest.approx(left * values, abs=1e-8)


def test_the_tensor_power_keeps_inner_products():
    x = RNG.standard_normal((5, 3))
    assert tensor_power(x, 3) @ tensor_power(x, 3).T == pytest.approx((x @ x.T) ** 3)


@pytest.mark.parametrize("options", [{}, {"prior": "normal", "rank": 2, "aspect": 1.5}, {"missing": 0.3}])
def test_a_sample_is_the_signal_plus_the_noise(options):
    spiked = model(noise="normal(0, 1/100)", **options)
    sample = spiked.sample(3, n=300, rng=1)
    x, other = (v.reshape(len(v), -1) for v in (sample.x, sample.x if sample.column_x is None else sample.column_x))
    noise = 100 * (sample.y - 3 / 300**0.5 * x @ other.T)
    assert np.isnan(noise).mean() == pytest.approx(spiked.missing, abs=0.01)
    assert stats.kstest(noise[np.tril_indices(300, -1)], "norm", nan_policy="omit").pvalue > 1e-3
    assert np.array_equal(sample.y, spiked.sample(3, n=300, rng=1).y, equal_nan=True)
    assert spiked.aspect or np.array_equal(sample.y, sample.y.T, equal_nan=True)


@pytest.mark.parametrize(("noise", "law"), [("normal", stats.norm), (STUDENT[1], stats.t(4.1))])
def test_float32_draws_have_the_right_tails(noise, law):
    sampler, count = fisher("z + w", noise).engine.sampler, 4_000_000
    draws = np.abs(sampler.draw([np.zeros(count, np.float32)], np.random.default_rng(0), np.float32))
    for tail in (1e-1, 1e-3, 1e-5):
        assert np.sum(draws > law.isf(tail / 2)) == pytest.approx(count * tail, abs=4 * (count * tail) ** 0.5)


def test_sampling_refuses_what_cannot_be_drawn():
    with pytest.raises(symlr.InputError, match="outside the domain"):
        model(likelihood="bernoulli(0.01 + w)").sample(1, n=100, rng=0)
    with pytest.raises(symlr.InputError, match="GiB"):
        model().sample(1, n=10**7)
    with pytest.raises(symlr.InputError, match="float64"):
        model("tanh(5*(z + w))").sample(1, n=50, dtype=np.float32)


def test_every_form_of_a_symmetric_matrix_gives_one_fisher_matrix(tmp_path):
    y = symmetric(600)
    y[3, 580] = y[580, 3] = np.nan
    wanted = np.nan_to_num(y)
    np.fill_diagonal(y, np.inf)
    np.save(tmp_path / "y.npy", y)
    split = np.where(np.tri(600, dtype=bool) == (np.add.outer(range(600), range(600)) % 2 == 0), y, np.nan)
    forms = [
        np.triu(y),
        np.where(np.tri(600, dtype=bool), y, np.nan),
        split,
        y + np.triu(np.full(y.shape, 1e-9)),
        np.ma.masked_array(np.nan_to_num(y, nan=7), np.isnan(y)),
        pd.DataFrame(y),
        y.tolist(),
        sparse.csc_matrix(np.triu(y)),
        sparse.csr_array(y),
        np.load(tmp_path / "y.npy", mmap_mode="r"),
        tmp_path / "y.npy",
    ]
    for form in forms:
        assert np.abs(fisher("z + w").matrix(form) - wanted).max() < 1e-6


@pytest.mark.parametrize(
    ("y", "message"),
    [
        (np.ones((3, 4)), "not square"),
        (np.ones(4), "matrix"),
        ([[0, 1, 2], [1, 0, 3], [2, 4, 0]], "row 3, column 2 holds 4"),
        (sparse.csr_array([[0, 1, 2], [1, 0, 3], [2, 4, 0]]), "row 3, column 2 holds 4"),
        (1e6 + RNG.standard_normal((5, 5)), "not symmetric"),
        ([[0, np.inf], [np.inf, 0]], "infinite at row 1, column 2"),
        ([[0, 1], [1]], "real numbers"),
        (np.ones((2, 2), complex), "real numbers"),
        (pd.DataFrame({"name": ["a", "b"], "x": [1, 2]}), "'name'"),
        (np.full((3, 3), np.nan), "Every entry"),
    ],
)
def test_bad_matrices_are_refused(y, message):
    with pytest.raises(symlr.InputError, match=message):
        model().estimate(y, gamma=1)
