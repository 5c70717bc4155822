"""The formulas written plainly over dense matrices, for the sparse ones to answer to."""

from decimal import Decimal

import numpy as np

from mccmon.stats.matrices import Matrices


def sparse(*tables, weight=1.0):
    pairs = np.array(tables)
    used = pairs.nonzero()
    return Matrices(len(pairs), *used, pairs[used], (pairs * weight)[used], (pairs * weight**2)[used])


def exact_mcc(table):
    """In whole numbers, up to the square root. None for 0/0."""
    table = np.array(table, object)
    n, t, q = table.sum(), table.sum(1), table.sum(0)
    spread = (n * n - q @ q) * (n * n - t @ t)
    return float((n * table.trace() - t @ q) / Decimal(spread).sqrt()) if spread else None


def pseudo_pair(classes):
    return np.where(np.eye(classes), 0.5 / classes, 0.5 / (classes * (classes - 1)))


def gradient(p):
    t, q = p.sum(1), p.sum(0)
    a, b = 1 - t @ t, 1 - q @ q
    m = (p.trace() - t @ q) / np.sqrt(a * b)
    return m, (np.eye(len(p)) - q[:, None] - t) / np.sqrt(a * b) + m * (t[:, None] / a + q / b)


def standard_error(p, g, n):
    return np.sqrt(((p * g**2).sum() - (p * g).sum() ** 2) / n)


def interval(table):
    used = (table.sum(0) + table.sum(1)) > 0
    table = table[used][:, used]
    n = table.sum() + 1
    p = (table + pseudo_pair(len(table))) / n
    m, g = gradient(p)
    reach = 1.96 * standard_error(p, g, n) / (1 - m**2)
    mcc = exact_mcc(table.tolist()) or 0
    return min(np.tanh(np.arctanh(m) - reach), mcc), max(np.tanh(np.arctanh(m) + reach), mcc)


def paired_error(counts):
    s, n = pseudo_pair(len(counts)), counts.sum() + 1
    p = (counts + len(s) * s[:, :, None] * s[:, None, :]) / n
    return standard_error(p, gradient(p.sum(1))[1][:, None, :] - gradient(p.sum(2))[1][:, :, None], n)
