"""Contestants for the benchmark's tests, where a worker process can import them."""

import time

import numpy as np


def echo(data, tol):
    return lambda: data.value + tol, float


def hog(data, tol):
    return lambda: np.ones(10_000_000)[0] * data.value, float


def sleeper(data, tol):
    return lambda: time.sleep(data.value), float


def broken(data, tol):
    raise ValueError("no such solver")
