"""Dense affinity propagation, written from its equations. It imports nothing from the package."""

import numpy as np


def messages(similarity, own_rows, iterations, damping=0.9):
    """(responsibility, availability) on an (n, x) matrix, in which candidate k is the row own_rows[k]."""
    rows, own = np.arange(len(similarity)), (own_rows, np.arange(len(own_rows)))
    responsibility, availability = np.zeros(similarity.shape), np.zeros(similarity.shape)
    for _ in range(iterations):
        offers = availability + similarity
        ordered = np.sort(offers, axis=1)
        rival = np.repeat(ordered[:, -1:], len(own_rows), axis=1)
        rival[rows, offers.argmax(axis=1)] = ordered[:, -2]
        responsibility = damping * responsibility + (1 - damping) * (similarity - rival)
        sent = np.maximum(responsibility, 0)
        sent[own] = responsibility[own]
        others = sent.sum(axis=0) - sent
        fresh = np.minimum(others, 0)
        fresh[own] = others[own]
        availability = damping * availability + (1 - damping) * fresh
    return responsibility, availability


def distances(points, metric, period=None, weight=None):
    if metric == "haversine":
        latitude, longitude = np.radians(points).T
        across = (
            np.cos(latitude) * np.cos(latitude)[:, None] * np.sin((longitude - longitude[:, None]) / 2) ** 2
        )
        return 2 * 6371.0088 * np.arcsin(np.sqrt(np.sin((latitude - latitude[:, None]) / 2) ** 2 + across))
    if metric == "cosine":
        unit = points / np.linalg.norm(points, axis=1, keepdims=True)
        return np.maximum(1 - unit @ unit.T, 0)
    if metric == "mahalanobis":
        mass = len(points) if weight is None else weight.sum()
        covariance = np.cov(points.T, bias=True, aweights=weight) * mass / (mass - 1)
        points = points @ np.linalg.cholesky(np.linalg.inv(covariance))
    gaps = np.abs(points - points[:, None])
    if period:
        gaps = np.minimum(gaps % period, period - gaps % period)
    return gaps.sum(axis=2) if metric == "manhattan" else np.sqrt((gaps**2).sum(axis=2))
