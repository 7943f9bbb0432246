"""Split R-hat and effective sample size on ranks (Vehtari et al. 2021)."""

from __future__ import annotations

import math
from statistics import NormalDist

import numpy as np

from oddsmith._kernels.pool import parallel_map
from oddsmith._matrix import Floats

_VALUES_PER_TASK = 1 << 16


def diagnose(draws: Floats, n_threads: int) -> tuple[Floats, Floats]:
    """Return R-hat and the bulk effective sample size of each term in (chain, draw, term).

    A term that never changes gets 1 and the number of draws.
    """
    n_chains, length, n_terms = draws.shape
    half = length // 2
    count = 2 * n_chains * half
    # Ties share the mean of their ranks, so the scores go in steps of a half.
    shares = (np.arange(2, count + 2) / 2 - 0.375) / (count + 0.25)
    lower = np.array(list(map(NormalDist().inv_cdf, shares.tolist())))
    scores = np.append(lower, -lower[-2::-1])
    step = max(_VALUES_PER_TASK // count, 1)

    def measure(start: int) -> Floats:
        block = draws[:, :, start : start + step].transpose(2, 0, 1)
        values = np.concatenate([block[..., :half], block[..., -half:]], axis=2).reshape(-1, count)
        bulk, ordered = _normal_scores(values, scores)
        median = (ordered[:, count // 2 - 1] + ordered[:, count // 2]) / 2
        folded = _normal_scores(np.abs(values - median[:, None]), scores)[0]
        bulk, folded = bulk.reshape(-1, 2 * n_chains, half), folded.reshape(-1, 2 * n_chains, half)
        with np.errstate(divide="ignore", invalid="ignore"):
            result = np.array([np.fmax(_rhat(bulk), _rhat(folded)), _effective_size(bulk)])
        result[:, ordered[:, 0] == ordered[:, -1]] = [[1], [count]]
        return result

    rhat, ess = np.hstack(parallel_map(measure, range(0, n_terms, step), n_threads))
    return rhat, ess


def _normal_scores(values: Floats, scores: Floats) -> tuple[Floats, Floats]:
    """Replace each row's values by the normal scores of their ranks. Also return them sorted."""
    count = values.shape[1]
    order = values.argsort(axis=1) + count * np.arange(len(values))[:, None]
    ordered = values.take(order)
    opens = np.ones(values.shape, np.bool_)
    opens[:, 1:] = ordered[:, 1:] != ordered[:, :-1]
    result = np.empty(values.size)
    if opens.all():
        result[order] = scores[::2]
    else:
        starts = np.flatnonzero(opens)
        lengths = np.diff(starts, append=values.size)
        result[order.ravel()] = scores[2 * (starts % count) + lengths - 1].repeat(lengths)
    return result.reshape(values.shape), ordered


def _variances(chains: Floats) -> tuple[Floats, Floats]:
    """The mean variance within chains, and the estimate of the total that adds that between."""
    length, means = chains.shape[2], chains.mean(axis=2)
    squares = np.einsum("tcd,tcd->t", chains, chains) / (length * chains.shape[1])
    within = np.maximum(squares - (means * means).mean(axis=1), 0)
    return within * length / (length - 1), within + means.var(axis=1, ddof=1)


def _rhat(chains: Floats) -> Floats:
    within, total = _variances(chains)
    return np.sqrt(total / within)


def _effective_size(chains: Floats) -> Floats:
    """Sum the autocorrelations by Geyer's initial monotone sequence."""
    _, n_chains, length = chains.shape
    padded = 1 << (2 * length - 1).bit_length()
    spectrum = np.fft.rfft(chains - chains.mean(axis=2, keepdims=True), padded)
    power = (spectrum.real**2 + spectrum.imag**2).mean(axis=1)
    covariance = np.fft.irfft(power, padded)[:, : length - length % 2] / length
    within, total = _variances(chains)
    correlation = 1 - (within[:, None] - covariance) / total[:, None]
    correlation[:, 0] = 1
    pairs = np.minimum.accumulate(correlation[:, ::2] + correlation[:, 1::2], axis=1)
    time = 2 * np.maximum(pairs, 0).sum(axis=1) - 1
    count = n_chains * length
    size: Floats = count / np.maximum(time, 1 / math.log10(count))
    return size
