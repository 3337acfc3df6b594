"""Writes recordings of a simulated motor's vibration, in a subfolder for each condition.

    python examples/simulate_motor.py FOLDER [SEED]

An accelerometer gives x, y and z in thousandths of g, 1,000 times a second. Each recording has its
own speed, load and noise. An unbalanced rotor shakes x and y once a turn. A worn bearing rings
faintly on y between 280 and 320 Hz, which changes no channel's overall strength by much.
"""

import sys
from pathlib import Path

import numpy as np

RATE, SECONDS, RECORDINGS = 1000, 3, 8
CONDITIONS = ("healthy", "unbalanced", "worn")


def noise_in(low, high, count, rng):
    """Of unit deviation, between these frequencies."""
    frequencies = np.fft.rfftfreq(count, 1 / RATE)
    spectrum = np.fft.rfft(rng.normal(size=count)) * (frequencies >= low) * (frequencies <= high)
    noise = np.fft.irfft(spectrum, count)
    return noise / noise.std()


def recording(condition, rng, count=RATE * SECONDS):
    """Samples by channels."""
    angle = 2 * np.pi * (rng.uniform(24, 30) * np.arange(count) / RATE + rng.random())
    shake = rng.uniform(250, 400) if condition == "unbalanced" else rng.uniform(40, 130)
    samples = np.column_stack([shake * np.cos(angle), shake * np.sin(angle), 1000 + 0 * angle])
    for channel in samples.T:
        channel += rng.uniform(20, 60) * np.sin(4 * angle + rng.uniform(0, 7))
        channel += rng.uniform(20, 90) * noise_in(40, 220, count, rng)
        channel += rng.uniform(20, 90) * noise_in(380, 500, count, rng)
        channel += 10 * rng.normal(size=count)
    if condition == "worn":
        samples[:, 1] += rng.uniform(10, 20) * noise_in(280, 320, count, rng)
    return samples.round().astype(int)


def write(folder, seed=0):
    rng = np.random.default_rng(seed)
    for condition in CONDITIONS:
        Path(folder, condition).mkdir(parents=True, exist_ok=True)
        for take in range(1, RECORDINGS + 1):
            samples = recording(condition, rng)
            rows = np.column_stack([np.arange(len(samples)), samples])
            path = Path(folder, condition, f"{take}.csv")
            np.savetxt(path, rows, "%d", ",", header="time_ms,x,y,z", comments="")


if __name__ == "__main__":
    write(sys.argv[1], *map(int, sys.argv[2:]))
