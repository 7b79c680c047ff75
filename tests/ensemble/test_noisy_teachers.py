"""Teachers with several noises, or with any law of labels, against trained learners."""

import pytest

import symlr


@pytest.mark.parametrize(
    ("teacher", "loss"),
    [
        ("sign(w + z/2 + laplace(0, 1/4))", "logistic"),
        ("(2*bernoulli(9/10) - 1)*sign(w)", "logistic"),
        ("tanh(w + z/2) + laplace(0, 1/4)", "square"),
        ("poisson(exp(w/2))", "square"),
        ("w + student(5)/2", "huber(1)"),
    ],
)
def test_the_predicted_error_is_that_of_trained_learners(teacher, loss):
    ensemble = symlr.Ensemble(loss=loss, teacher=teacher, activation="erf(z)")
    grid = {"n_over_d": 2, "p_over_n": 0.75, "penalty": 0.1, "learners": 1}
    predicted, trained = ensemble.predict(**grid), ensemble.simulate(**grid, d=200, samples=12, rng=0, jobs=1)
    assert trained.test_error_1[0] == pytest.approx(predicted.test_error_1[0], rel=0.06)


def test_a_teacher_is_read_as_a_channel():
    def error(**teacher):
        return symlr.Ensemble("square", **teacher).predict(0.1, n_over_d=2, p_over_n=1).test_error_1[0]

    assert error(teacher="normal(0, 1) + w") == pytest.approx(error(teacher="w + z"))
    assert error(teacher="bernoulli(4/5)*(w + z)") == pytest.approx(error(teacher="(w + z)*bernoulli(4/5)"))
    mixture = "normal(w, 1)*9/10 + normal(0, 3)/10"
    assert error(teacher=f"mixture({mixture})") == pytest.approx(error(likelihood=mixture))
    assert error(teacher=f"draws({mixture})") == pytest.approx(error(teacher="9*w/10 + sqrt(9/10)*z"))
