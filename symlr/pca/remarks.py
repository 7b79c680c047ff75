"""What the user should know about a fit."""

from collections.abc import Sequence

from symlr.matrices.observed import Entries, Observations
from symlr.pca.fit import MOST_CHOSEN, ROUGH, Fitting

SPECTRAL = (
    "This matrix is large and sparse, so the components are the outliers of its Fisher matrix, with no Fisher "
    "scoring. They serve to embed and to cluster, and give no fitted means, variances or shares of deviance. For "
    "those, fit some of its rows and columns, or pass it as a dense array."
)
_SPECTRAL_WITH_NONE = "This matrix is large and sparse, so only its Fisher matrix was searched for components."


def on_wild_entries(wild: Sequence[Entries], data: Observations) -> list[str]:
    """Name the first of the values that are treated as missing."""
    if not wild:
        return []
    row, column, value, _ = (part[0] for part in wild[0])
    more = sum(len(entries.rows) for entries in wild) - 1
    return [
        f"The value {data.as_given(value, column):.6g} at row {row + 1}, column {column + 1} (counting from 1) is far "
        "beyond all others in its row and its column, and beyond what the channel explains. It is treated as "
        f"missing{f', as are {more} more' if more else ''}."
    ]


def on_the_fit(fitting: Fitting, is_rank_chosen: bool) -> list[str]:
    """Return the remarks on how a fit was made."""
    found = on_wild_entries(fitting.prepared.wild, fitting.data)
    if fitting.prepared.is_spectral:
        found.append(SPECTRAL if fitting.model.rank else _SPECTRAL_WITH_NONE)
    if is_rank_chosen and fitting.model.rank == MOST_CHOSEN:
        found.append(
            f"The search stopped at {MOST_CHOSEN} components. Ask for more with n_components (--components), or try a "
            "channel that allows more spread."
        )
    return found


def is_adrift(fitting: Fitting) -> bool:
    """Whether a fit stopped so far from settling that its parameters and its variances are void."""
    return not (fitting.converged or fitting.unrest < ROUGH)


def on_convergence(fitting: Fitting) -> str:
    """Say that a fit has not settled, and what follows from that."""
    state = f"Its last step was {fitting.unrest**0.5:.1g} standard errors long."
    if is_adrift(fitting):
        state = "Its parameters, variances and standard errors are withheld, and the rest is as the last step left it."
    return (
        f"The fit had not settled after {fitting.steps} steps. {state} Raise max_iter (--steps), or ask for fewer "
        "components: a weak one changes slowly."
    )
