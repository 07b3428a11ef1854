"""Markov chains for the trivariate model, with many tables side by side in one array."""

from dataclasses import dataclass

import numpy as np
from scipy.special import logit

from netbenefit_spark.analysis.pooling.conditional import Conditional, Parabola
from netbenefit_spark.analysis.pooling.model import PARAMETERS, Binomials, log_prior
from netbenefit_spark.analysis.pooling.proposal import Proposal
from netbenefit_spark.arrays import Array, Bools, Floats

WARM_UP_WINDOWS = (20, 30, 50, 100, 150)
DRAWS = 600
SITE_DRAWS = 300
POSITION_MOVES = 2
SCORE_SCALE = 0.58  # of the logistic distribution that is closest to a standard normal


@dataclass(frozen=True)
class Draws:
    """One table's posterior."""

    parameters: Floats  # (9, chains, draws)
    site_logits: Array  # (3, sites, draws), in single precision to save memory


def sample(counts: Floats, chains: int, length: int, rng: np.random.Generator) -> list[Draws]:
    """Draws for each table in counts, (successes and trials, 3, sites, tables).

    A greater length makes the run that many times longer, and keeps as many draws.
    """
    sites, tables = counts.shape[2:]
    state = _Chains(counts, chains, rng)
    for window in WARM_UP_WINDOWS:
        state.warm_up(window * length)

    parameters = np.empty((DRAWS, PARAMETERS, tables, chains))
    logits = np.empty((SITE_DRAWS, 3, sites, tables, chains), dtype=np.float32)
    for draw in range(DRAWS):
        for _ in range(length):
            latest, latest_logits = state.sweep(tune=False)
        parameters[draw] = latest.reshape(PARAMETERS, tables, chains)
        if draw % (DRAWS // SITE_DRAWS) == 0:
            logits[draw * SITE_DRAWS // DRAWS] = latest_logits.reshape(3, sites, tables, chains)
    return [
        Draws(
            parameters[:, :, table].transpose(1, 2, 0),
            logits[:, :, :, table].transpose(1, 2, 0, 3).reshape(3, sites, -1),
        )
        for table in range(tables)
    ]


class _Chains:
    """The state of every chain. Those of one table are neighbours on the last axis."""

    def __init__(self, counts: Floats, chains: int, rng: np.random.Generator) -> None:
        self.rng = rng
        self.data = data = Binomials(*np.repeat(counts, chains, axis=3))
        self.added_patients = data.added_patients()

        # A first guess at each site's proportions: shrunk as if the logits had variance 1.
        overall = (data.successes.sum(axis=1) + 0.5) / (data.trials.sum(axis=1) + 1)
        weight = 1 / (overall * (1 - overall))
        share = (data.successes + (weight * overall)[:, None]) / (data.trials + weight[:, None])
        self.parabola = Parabola.around(data, logit(share), share, share * (1 - share))

        sites, tables = counts.shape[2:]
        centre = np.repeat([0, 0.8, 0], 3)
        spread = np.repeat([1, 0.5 / np.sqrt(sites), min(2 / np.sqrt(sites), 0.5)], 3)
        self.proposal = Proposal(centre, spread, tables, chains)
        # Chains start apart, so that their agreement means something.
        scatter = np.repeat([2, 0.3, 0.5], 3) * rng.uniform(-1, 1, (tables * chains, PARAMETERS))
        self.position = (centre + scatter).T
        self.scores = rng.standard_normal(share.shape)

    def warm_up(self, sweeps: int) -> None:
        """Run, then fit the proposal and the parabolas to what was seen."""
        history = np.empty((sweeps, *self.position.shape))
        sums = np.zeros((3, *self.scores.shape))
        for sweep in range(sweeps):
            _, logits = self.sweep(tune=True)
            history[sweep] = self.position
            share = 1 / (1 + np.exp(-logits))
            sums[0] += logits
            sums[1] += share
            sums[2] += share * (1 - share)
        self.proposal.refit(history[sweeps // 4 :])
        self.parabola = Parabola.around(self.data, *(sums / sweeps))

    def sweep(self, tune: bool) -> tuple[Floats, Floats]:
        """Update the sites, then the position. Returns a draw of the parameters and the logits."""
        current = Conditional(self.data, self.parabola, self.position)
        logits, of_sites = self._move_sites(current)
        density = self._log_density(current, of_sites)
        for _ in range(POSITION_MOVES):
            proposed, correction = self.proposal.draw(self.position, self.rng)
            # Outside the parameters' range the density is NaN, which no comparison accepts.
            with np.errstate(all="ignore"):
                candidate = Conditional(self.data, self.parabola, proposed)
                new = self._log_density(candidate, candidate.place(self.scores)[1])
            accepted = self._accept(new - density + correction)
            self.position = np.where(accepted, proposed, self.position)
            density = np.where(accepted, new, density)
            if tune:
                self.proposal.tune(accepted)
        return current.parameters, logits

    def _move_sites(self, current: Conditional) -> tuple[Floats, Floats]:
        """Offer each site fresh scores. Returns what `place` does for the scores that are kept."""
        old_logits, old = current.place(self.scores)
        # Logistic scores have tails heavy enough for a site with no events, and are cheap to draw.
        uniform = self.rng.uniform(1e-30, 1, self.scores.shape)
        scores = SCORE_SCALE * np.log(uniform / (1 - uniform))
        new_logits, new = current.place(scores)
        old_odds = np.exp(-np.abs(self.scores) / SCORE_SCALE)
        hastings = (old_odds / ((1 + old_odds) ** 2 * uniform * (1 - uniform))).prod(axis=0)
        accepted = self._accept(new - old + np.log(hastings))
        self.scores = np.where(accepted, scores, self.scores)
        return np.where(accepted, new_logits, old_logits), np.where(accepted, new, old)

    def _log_density(self, at: Conditional, of_sites: Floats) -> Floats:
        prior = log_prior(at.parameters, self.added_patients)
        result: Floats = of_sites.sum(axis=0) + at.log_scale + prior
        return result

    def _accept(self, log_ratio: Floats) -> Bools:
        return np.log(1 - self.rng.random(log_ratio.shape)) < log_ratio
