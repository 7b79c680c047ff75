"""What symlr gives today, kept so that a change inside it shows at once. These are not independent values.

    python tests/recorded/record.py --compare [WORD ...]    list what differs, in the cases whose names hold a WORD
    python tests/recorded/record.py --write [WORD ...]      record them again, once a second route shows them right
    python tests/recorded/record.py --list

A channel's case holds its printed formulas, its functions far into the tails, and seeded draws. A model's case holds
predictions and a seeded run.
"""

import json
import sys
import warnings
from functools import partial
from pathlib import Path

import numpy as np

import symlr

sys.path.insert(0, str(Path(__file__).parents[1]))
from derive_support import CASES, REGULAR, channel_of, exported_score, quietly, reference

STORE = Path(__file__).with_name("values.json")
COMPOUND = json.loads((Path(__file__).parents[1] / "reference/compound.json").read_text())
# Whole numbers, so that they serve counts too. Plain formulas overflow from about 40 on.
OUTPUTS = np.array([-700.0, -45.0, -9.0, -1.0, 0.0, 1.0, 9.0, 45.0, 700.0])
SIGNALS = np.array([-30.0, -0.5, 0.25, 30.0])
PRIOR = "{1: 1/2, 2: 1/2}"
# A formula's last digits depend on the order of its terms. A solver stops within its own tolerance.
TOLERANCE = {"channel": 1e-9, "model": 1e-6}


def attempt(function, *arguments, **options):
    """Return the numbers as a list, or the kind of refusal."""
    try:
        return np.ravel(function(*arguments, **options)).tolist()
    except symlr.SymlrError as error:
        return type(error).__name__


def formulas(fisher):
    return {"index": fisher.index, "score": str(fisher.score), "information": str(fisher.information)}


def draws(fisher):
    sampler = fisher.engine.sampler
    return sampler.draw(sampler.prepare(np.full(4, 0.25)), np.random.default_rng(1), np.float64)


def is_possible(fisher, y):
    found = attempt(fisher.log_likelihood, y)
    return isinstance(found, list) and np.isfinite(found[0])


def values(fisher, exports):
    """Return the formulas, and the score, the likelihood and its slope wherever the outputs are possible."""
    drawn = draws(fisher)
    outputs = np.array([y for y in [*OUTPUTS, *drawn] if is_possible(fisher, y)])
    found = formulas(fisher) | {"draws": drawn.tolist(), "outputs": outputs.tolist()}
    found["score_at"] = attempt(fisher.compile(), outputs)
    if exports:
        found["exported"] = attempt(exported_score(fisher), outputs)
    found["log_likelihood"] = attempt(fisher.log_likelihood, outputs, w=0.25)
    return found


def reference_values(name):
    return values(reference(name), exports=True)


def free_formulas(name):
    positive = [f"{key} > 0" for key, value in CASES[name]["params"].items() if not value.startswith("-")]
    return formulas(quietly(channel_of(name, assume=", ".join(positive) or None)))


def compound_values(case):
    typed = {key: case[key] for key in ("noise", "likelihood") if key in case}
    return values(quietly(case.get("channel"), **typed), exports=False)


def family_values(outputs, **typed):
    """Return what `FisherPCA` computes with, at signals far from zero too."""
    family = quietly(**typed).engine.family
    y, w = np.array(outputs, float)[:, None], SIGNALS
    return {
        "log_likelihood": attempt(family.log_likelihood, y, w, family.start),
        "slope": attempt(family.slope, y, w, family.start),
        "information": attempt(family.information, w, family.start),
    }


def columns(table, *names):
    return {name: np.ravel(table[name]).tolist() for name in names}


def spiked(channel, gamma, **typed):
    model = symlr.SpikedModel(channel, prior=PRIOR, **typed)
    drawn = model.sample(gamma, n=3, rng=0).y
    return columns(model.predict([gamma / 2, gamma]), "mmse") | {"draws": drawn.ravel().tolist()}


def ensemble(loss, **parts):
    model = symlr.Ensemble(loss, **parts)
    found = columns(model.predict(0.1, n_over_d=2, p_over_n=[0.5, "inf"]), "test_error_1", "test_error_5")
    trained = model.simulate(0.1, n_over_d=2, p_over_n=0.5, d=20, samples=2, rng=0)
    return found | {"trained": trained["test_error_1"].tolist()}


def single_index(teacher):
    model = symlr.SingleIndexModel(teacher)
    return columns(model.predict([0.7, 3]), "amp", "mmse") | {"draws": model.sample(2, d=3, rng=0).y.tolist()}


FAMILIES = {
    "probit": ([0, 1], {"likelihood": "bernoulli(Phi(w))"}),
    "negative-binomial": ([0, 3, 5000], {"likelihood": "negative_binomial(exp(w), r)"}),
    "censored": ([0, 2, 700], {"channel": "max(z + w, 0)", "noise": "normal(0, s)"}),
    "censored-gamma": ([0.1, 5], {"channel": "min(gamma(3, exp(w)), 5)"}),
    "rounded": ([-45, 0, 9], {"channel": "floor(z + w)", "noise": "logistic"}),
    "von-mises": ([-3, 1], {"likelihood": "von_mises(w, 900)"}),
}
ENSEMBLES = {
    "logistic": ("logistic", {}),
    "hinge": ("hinge", {"teacher": "bernoulli(sigmoid(2*w))"}),
    "huber": ("huber(1/2)", {"activation": "relu(z)", "teacher": "w + z/2"}),
    "laplace": ("square", {"teacher": "tanh(w) + laplace(0, 1/4)"}),
}
TEACHERS = {"sign": "sign(w + z/3)", "phase": "abs(w) + z/4", "counts": "poisson(w**2)"}

RECORDED = {f"channel {name}": partial(reference_values, name) for name in REGULAR}
RECORDED |= {f"channel free {name}": partial(free_formulas, name) for name in REGULAR if CASES[name]["params"]}
RECORDED |= {f"channel compound {case['id']}": partial(compound_values, case) for case in COMPOUND}
RECORDED |= {f"channel family {name}": partial(family_values, y, **typed) for name, (y, typed) in FAMILIES.items()}
RECORDED["model spiked abs"] = partial(spiked, "abs(z + w)", 1.5)
RECORDED["model spiked student"] = partial(spiked, "z + w - tanh(w)", 2.0, noise="student(41/10)")
RECORDED |= {f"model ensemble {name}": partial(ensemble, loss, **parts) for name, (loss, parts) in ENSEMBLES.items()}
RECORDED |= {f"model single-index {name}": partial(single_index, teacher) for name, teacher in TEACHERS.items()}


def measured(name):
    with warnings.catch_warnings(action="ignore"):
        return RECORDED[name]()


def agree(found, stored, tolerance):
    # How sympy arranges the terms around an implicit root depends on the libraries' versions. Its values are compared.
    if all(isinstance(text, str) and "Preimage" in text and "Integral" not in text for text in (found, stored)):
        return True
    if not (isinstance(found, list) and isinstance(stored, list)):
        return found == stored
    return len(found) == len(stored) and np.allclose(found, stored, tolerance, tolerance * 1e-4, equal_nan=True)


def differences(name):
    """Return a line for each value of a case that is not as it was recorded."""
    stored, found = json.loads(STORE.read_text())[name], measured(name)
    tolerance = TOLERANCE[name.split()[0]]
    changed = [key for key in stored if not agree(found[key], stored[key], tolerance)]
    return [f"{name}, {key}:\n  was {stored[key]}\n  is  {found[key]}" for key in changed]


def write(names):
    stored = json.loads(STORE.read_text()) | {name: measured(name) for name in names}
    lines = [f"{json.dumps(name)}: {json.dumps(case)}" for name, case in stored.items()]
    STORE.write_text("{\n" + ",\n".join(lines) + "\n}\n")


def main(action="--compare", *words):
    names = [name for name in RECORDED if not words or any(word in name for word in words)]
    if action == "--list":
        print(*names, sep="\n")
    elif action == "--write":
        write(names)
    else:
        faults = [line for name in names for line in differences(name)]
        print(*faults, f"{len(names)} cases, {len(faults)} differences", sep="\n")
        sys.exit(bool(faults))


if __name__ == "__main__":
    main(*sys.argv[1:])
