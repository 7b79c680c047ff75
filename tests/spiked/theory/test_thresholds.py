"""Thresholds above rank one and at extreme sparsity, and their agreement with the rows."""

from functools import cache

import numpy as np
import pytest
from scipy import special
from spiked_support import fisher, model

import symlr
from symlr.priors.symmetry import invariant_matrices

pytestmark = pytest.mark.filterwarnings("ignore:The averages over this prior", "ignore:The prior is unbounded")
FIRST_ORDER = ("spinodal", "information", "algorithmic")
CHANNELS = {1: "z + w", 2: "abs(z + w)", 3: "z + w**3"}


@cache
def spiked(prior, column_prior=None, index=1, **options):
    return model(CHANNELS[index], prior, column_prior=column_prior, **options)


def first_order(found):
    thresholds = found.thresholds()
    return np.array([thresholds[name] for name in FIRST_ORDER])


def test_clustering_of_a_gaussian_mixture_has_a_hard_phase():
    clustering = spiked("communities(20)", "normal", aspect=0.5)
    wanted = np.array([4.88214, 4.91290, 5.31830])
    assert first_order(clustering) == pytest.approx(wanted, abs=5e-6)
    assert list(clustering.predict([4.9, 5.2, 5.4]).phase) == ["impossible", "hard", "easy"]
    # Transposed, n is halved, and so is λ. The centres' mean is unseen, and their scale and the gaps only rescale γ.
    transposed = spiked("normal(3, 2)", "communities(20)", aspect=2, missing=0.36)
    assert first_order(transposed) == pytest.approx(wanted * 0.5**0.5 / 2 / 0.8, rel=2e-6)
    assert transposed.predict(1).phase[0] == "impossible"


def test_clustering_agrees_with_sampled_state_evolution():
    rank, aspect, snr, rng = 20, 0.5, 5.2**2, np.random.default_rng(0)
    noise, q = rng.normal(size=(20_000, rank)), 1 / rank
    for _ in range(25):
        a = aspect * snr * (snr * q / (1 + snr * q))
        right = special.softmax(a * np.eye(rank)[0] + a**0.5 * noise, axis=1)[:, 0].mean()
        q = (right - 1 / rank) / (rank - 1)
    clustering, centres = spiked("communities(20)", "normal", aspect=0.5), snr * q / (1 + snr * q)
    points = clustering.fixed_points(5.2)
    assert list(points.stable) == [True, False, True]
    wanted = [rank * q, centres * (rank - 1) / rank, 1 - rank * q * centres]
    assert [points.overlap[2], points.column_overlap[2], points.error[2]] == pytest.approx(wanted, abs=0.01)
    assert clustering.trajectory(5.2, steps=100, start=1).error[-1] == pytest.approx(points.error[2], abs=1e-6)


@pytest.mark.parametrize(("rank", "first"), [(6, False), (7, True)])
def test_clustering_turns_first_order_at_the_published_number_of_groups(rank, first):
    # The transition is first-order for r > 4 + 2/√α, where α is the dimension over the number of points.
    found = spiked(f"communities({rank})", "normal", aspect=0.64).thresholds()
    assert (found.information is not None) == first


@pytest.mark.parametrize(
    ("arguments", "options", "tolerance"),
    [
        (("communities(3)",), {}, 1e-6),
        (("rademacher",), {"rank": 2, "aspect": 2}, 1e-6),
        (("normal",), {"rank": 5}, 1e-6),
        (("normal(1, 2)", "communities(3)"), {"aspect": 0.5}, 1e-6),
        (("communities(3)", None, 2), {"aspect": 2}, 1e-6),
        (("communities(3)", None, 3), {}, 1e-6),
        (("communities(2)", "bernoulli(0.2)"), {"aspect": 2}, 1e-3),  # the unknown shift is sampled
    ],
)
def test_the_matrix_theory_agrees_with_the_scalar_one(arguments, options, tolerance):
    signal = spiked(*arguments, **options).parts.signal()
    matrix, scalar = signal._matrix_theory(), signal.theory
    snr = np.array([0.5, 2, 4]) / (signal.aspect**0.5 * signal.spikes.sizes[-1] ** 2)
    assert np.array(matrix.solve(snr)) == pytest.approx(np.array(scalar.solve(snr)), abs=tolerance, rel=tolerance)
    assert matrix.denoised_error(snr) == pytest.approx(scalar.denoised_error(snr), abs=tolerance)
    assert (matrix.weak_recovery, matrix.ignorance) == pytest.approx((scalar.weak_recovery, scalar.ignorance))


@pytest.mark.parametrize(
    ("arguments", "options", "tolerance"),
    [
        (("communities(8)",), {}, 0.01),
        (("sparse_rademacher(0.05)",), {"rank": 2}, 1e-5),
    ],
)
def test_continuation_finds_the_scalar_curves_transition(arguments, options, tolerance):
    signal = spiked(*arguments, **options).parts.signal()
    (exact,) = signal.theory.transitions
    assert signal._matrix_theory().transitions == [pytest.approx(exact, rel=tolerance)]


def test_matrix_thresholds_are_where_plain_iteration_jumps():
    sparse = spiked("bernoulli(0.02)", rank=2)
    found = sparse.thresholds()
    for gamma, start in ((found.spinodal, 1), (found.algorithmic, 0.02)):
        below, above = (sparse.trajectory(gamma * f, steps=120, start=start).error[-1] for f in (0.997, 1.003))
        assert below > above + 0.2
    points = sparse.fixed_points(found.information)
    assert list(points.stable) == [True, False, True]
    assert points.free_energy[0] == pytest.approx(points.free_energy[2], abs=1e-7)


@pytest.mark.parametrize(
    ("arguments", "options"),
    [
        (("communities(20)", "normal"), {"aspect": 0.5}),
        (("communities(9)",), {"aspect": 3, "missing": 0.5}),
        (("sparse_rademacher(0.1)", "communities(10)"), {"aspect": 0.5}),
        (("communities(8)", None, 2), {}),
        (("sparse_rademacher(0.08)",), {"rank": 3}),
        (("sparse_rademacher(1e-11)",), {}),
        (("bernoulli(1e-12)",), {}),
        (("bernoulli(0.02)",), {"rank": 2}),
        (("bernoulli(0.01)", "normal"), {"rank": 2, "aspect": 2}),
        (("rademacher", None, 2), {"rank": 4}),
    ],
)
def test_rows_and_thresholds_tell_one_story(arguments, options):
    found = spiked(*arguments, **options)
    thresholds, rng = found.thresholds(), np.random.default_rng(0)
    spinodal, information, algorithmic = places = first_order(found)
    assert spinodal < information < algorithmic
    offset = rng.uniform(1e-5, 2e-5)
    table = found.predict(np.outer(places, [1 - offset, 1 + offset]).ravel())
    is_hard = (table.gamma > information) & (table.gamma <= algorithmic)
    wanted = np.where(table.gamma <= thresholds.weak_recovery, "impossible", np.where(is_hard, "hard", "easy"))
    assert list(table.phase) == list(wanted)
    assert list(table.amp > table.mmse + 0.01) == list(is_hard)
    assert list(table.amp == table.mmse) == list(~is_hard)
    assert (table.overlap[table.phase == "impossible"] == 0).all()
    assert [found.fixed_points(gamma).stable.sum() for gamma in table.gamma[:2]] == [1, 2]


def test_a_continuous_matrix_model_has_no_hard_row():
    dense = spiked("bernoulli(0.3)", rank=2)
    table = dense.predict(np.geomspace(0.01, 100, 9))
    assert (table.transitions, set(table.phase)) == ([], {"easy"})
    assert table.mmse[5] == pytest.approx(dense.trajectory(table.gamma[5], steps=150, start=1).error[-1], abs=1e-6)


@pytest.mark.parametrize("rho", [1e-11, 1e-13])
def test_extreme_sparsity_keeps_its_hard_phase(rho):
    sparse = spiked(f"sparse_rademacher({rho})")
    assert sparse.predict(0.5 / rho).phase[0] == "hard"
    # Full knowledge costs the prior's entropy, and none costs λρ²/4.
    entropy = rho * (np.log(2 / rho) + 1)
    assert first_order(sparse)[1:] == pytest.approx([(4 * entropy) ** 0.5 / rho, 1 / rho], rel=0.01)
    assert spiked(f"bernoulli({rho})").thresholds().algorithmic == pytest.approx(np.exp(-0.5) / rho, rel=1e-6)


def test_rare_large_values_give_one_transition_on_either_side_or_beside_common_ones():
    rare = "sparse_rademacher(1e-11)"
    rows, columns = spiked(rare, "rademacher"), spiked("rademacher", rare)
    assert first_order(rows) == pytest.approx(first_order(columns), rel=1e-5)
    mixed = spiked("{0: 1/2, 1: 1/4 - 1e-12, -1: 1/4 - 1e-12, 1000: 1e-12, -1000: 1e-12}")
    assert [len(found.thresholds().transitions) for found in (rows, columns, mixed)] == [1, 1, 1]
    (row,) = mixed.predict(1.95).rows
    assert row["phase"] == "hard"
    assert mixed.trajectory(1.95, steps=400, start=1).overlap[-1] == pytest.approx(row["overlap"], rel=1e-4)


def test_equal_centres_are_refused():
    with pytest.raises(symlr.InputError, match="no signal"):
        spiked("communities(3)", "{1: 1}").thresholds()


@pytest.mark.parametrize(("prior", "rank"), [("sparse_rademacher(1e-16)", 1), ("bernoulli(1e-8)", 2)])
def test_a_prior_too_sparse_to_resolve_is_refused(prior, rank):
    with pytest.raises(symlr.InputError, match="too sparse"):
        model(prior=prior, rank=rank).predict(1e6)


@pytest.mark.parametrize(
    ("prior", "index", "count"), [("bernoulli(0.3)", 1, 2), ("normal", 2, 2), ("rademacher", 2, 3), ("normal", 3, 2)]
)
def test_the_invariant_overlaps_are_few_and_hold_the_priors_moments(prior, index, count):
    signal = spiked(prior, None, index, rank=3).parts.signal()
    basis, second = invariant_matrices(signal.priors), signal.priors[0].second
    assert len(basis) == count
    assert np.tensordot(np.tensordot(basis, second), basis, 1) == pytest.approx(second, abs=1e-9)


def test_the_free_energy_of_clustering_is_drawn_through_its_fixed_points():
    for found, gamma in (
        (spiked("normal(3, 2)", "communities(20)", aspect=2), 1.8),
        (spiked("communities(8)", None, 2), 3.8),
    ):
        ax, points = found.plot_free_energy(gamma), found.fixed_points(gamma)
        heights = np.interp(points.overlap, *ax.lines[0].get_data())
        assert heights == pytest.approx(points.free_energy, abs=0.01 * np.ptp(points.free_energy))


def test_phases_of_clustering_over_the_scale_of_the_centres():
    table = symlr.phases(fisher("z + w"), prior="communities(8)", column_prior="normal(0, s)", vary="s=1,2")
    assert table.information[0] == pytest.approx(2 * table.information[1])
