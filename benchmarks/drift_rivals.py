"""Other ways to notice a fall. Each learns from a stream's first pairs and names the pair of its alarm."""

from functools import partial

import numpy as np
from river import drift
from scipy.signal import lfilter

from mccmon.alerts.drift.tally import mcc_of

EVERY = 20
"""Windows are looked at after this many pairs, as often as mccmon looks."""


def _running_counts(stream):
    """Correct, missed and mistaken pairs by class, up to each look."""
    look, classes = np.arange(len(stream.time)) // EVERY + 1, stream.actual.max() + 1
    wrong = stream.actual != stream.predicted
    sides = (stream.actual, ~wrong), (stream.actual, wrong), (stream.predicted, wrong)
    counts = [np.bincount(look * classes + cls, hit, (look[-1] + 1) * classes) for cls, hit in sides]
    return np.reshape(counts, (3, -1, classes)).cumsum(axis=1)


def sliding_window(size, stream, reference):
    """How far the MCC of the last `size` pairs is under the reference's."""
    counts, looks = _running_counts(stream), size // EVERY
    fall = mcc_of(*counts[:, reference // EVERY]) - mcc_of(*(counts[:, looks:] - counts[:, :-looks]))
    return np.arange(looks, counts.shape[1]) * EVERY, fall


def chunks(size, stream, reference):
    """NannyML's default threshold: standard deviations of the reference's chunks under their mean."""
    counts = _running_counts(stream)[:, :: size // EVERY]
    ends, mcc = np.arange(1, counts.shape[1]) * size, mcc_of(*np.diff(counts, axis=1))
    normal = mcc[ends <= reference]
    return ends, (np.nanmean(normal) - mcc) / np.nanstd(normal)


def page_hinkley(delta, alpha, stream, _):
    """River's statistic for a rise in errors, for all thresholds at once."""
    errors, pairs = stream.actual != stream.predicted, np.arange(1, len(stream.time) + 1)
    total = lfilter([1], [1, -alpha], errors - errors.cumsum() / pairs - delta)
    return pairs, total - np.minimum.accumulate(total)


def check_page_hinkley(stream):
    pairs, statistic = page_hinkley(0.005, 0.9999, stream, 0)
    threshold = 0.9 * statistic.max()
    river = drift.PageHinkley(min_instances=1, delta=0.005, threshold=threshold, alpha=0.9999, mode="up")
    for pair, error in zip(pairs, (stream.actual != stream.predicted).tolist(), strict=True):
        river.update(error)
        if river.drift_detected:
            assert pair == pairs[(statistic > threshold).argmax()], "this is no longer River's Page-Hinkley"
            return
    raise AssertionError("River's Page-Hinkley never alarmed")


def above_threshold(statistic, steady, reference, allowed):
    """Set the lowest threshold that only `allowed` of the steady streams pass."""
    peaks = []
    for stream in steady:
        pairs, values = statistic(stream, reference)
        peaks.append(np.nanmax(values[pairs > reference]))
    threshold = np.sort(peaks)[-allowed - 1]

    def alarm(stream, after):
        pairs, values = statistic(stream, reference)
        return min(pairs[(values > threshold) & (pairs > after)][:1], default=None)

    return alarm


def adwin_alarm(delta, stream, after):
    """River's own ADWIN on the errors. A change for the better is not held against it."""
    adwin = drift.ADWIN(delta)
    errors = (stream.actual != stream.predicted).astype(float)
    for pair, error in enumerate(errors.tolist(), 1):
        adwin.update(error)
        if adwin.drift_detected and pair > after and adwin.estimation > errors[:after].mean():
            return pair
    return None


def most_sensitive(alarm, settings, steady, reference, allowed):
    """Of settings from dull to keen, the last at which at most `allowed` of the steady streams alarm."""
    dull, keen = 0, len(settings)
    while keen - dull > 1:
        middle, alarms = (dull + keen) // 2, 0
        for stream in steady:
            alarms += alarm(settings[middle], stream, reference) is not None
            if alarms > allowed:
                break
        dull, keen = (dull, middle) if alarms > allowed else (middle, keen)
    return partial(alarm, settings[dull])


def rivals(steady, reference, allowed):
    """By name, an alarm function for each of the rival's settings."""
    check_page_hinkley(steady[0])
    sizes = [100 * 2**doubling for doubling in range(8)]
    statistics = {
        "sliding window": [partial(sliding_window, size) for size in sizes],
        "chunks": [partial(chunks, size) for size in sizes[:-1]],
        "Page-Hinkley": [
            partial(page_hinkley, delta, alpha)
            for delta in (0.001, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1)
            for alpha in (0.9999, 1)
        ],
    }
    tuned = {
        name: [above_threshold(statistic, steady, reference, allowed) for statistic in settings]
        for name, settings in statistics.items()
    }
    deltas = np.geomspace(0.004, 0.99, 16).tolist()
    return tuned | {"ADWIN": [most_sensitive(adwin_alarm, deltas, steady, reference, allowed)]}
