"""Filter one day of noisy road speeds, keeping the sudden slowdowns sharp.

    python traffic.py [speeds.csv [YYYY-MM-DD]]

The file has the columns `timestamp` and `speed`; its fullest day is the default. Without a file,
a weekday with two rush hours is simulated.
"""

import sys

import matplotlib.pyplot as plt
import numpy as np

import oddsmith as om


def simulated_day():
    rng = np.random.default_rng(0)
    minutes = np.sort(rng.choice(np.arange(0, 1440, 5), 260, replace=False))
    hours, usual = [6.5, 7, 8.5, 9.5, 16, 16.75, 18, 18.5], [63, 22, 28, 61, 60, 33, 30, 62]
    speed = np.interp(minutes / 60, hours, usual) + 2.5 * rng.standard_t(5, len(minutes))
    return np.datetime64("2015-09-16T00:00") + minutes, speed


def recorded_day(path, day=None):
    table = np.genfromtxt(path, delimiter=",", names=True, dtype=None, encoding="utf-8")
    times = table["timestamp"].astype("datetime64[s]")
    dates = times.astype("datetime64[D]")
    days, counts = np.unique(dates, return_counts=True)
    chosen = dates == (np.datetime64(day) if day else days[counts.argmax()])
    return times[chosen], table["speed"][chosen]


def main(*source):
    times, speed = recorded_day(*source) if source else simulated_day()
    trends = [
        om.trend_filter(speed, x=times, order=0),
        om.trend_filter(speed, x=times, order=1),
        om.hp_filter(speed, lam=None, x=times),
    ]
    _, axes = plt.subplots(3, sharex=True, figsize=(8, 8), layout="constrained")
    for trend, ax in zip(trends, axes, strict=True):
        print(trend, end="\n\n")
        trend.plot(ax, y=speed).set_ylabel("Speed (mph)")
    plt.show()


if __name__ == "__main__":
    main(*sys.argv[1:])
