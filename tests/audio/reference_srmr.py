"""A direct implementation of the SRMR definition, in float64 at the full sample rate."""

import numpy as np
from scipy import fft, signal

SAMPLE_RATE = 16_000


def compute_reference_srmr(samples):
    """Return the SRMR of `samples` at 16 kHz, computed with time-domain filters."""
    corner_hz = 9.26449 * 24.7
    centres_hz = np.geomspace(125 + corner_hz, SAMPLE_RATE / 2 + corner_hz, 24)[:-1] - corner_hz
    bandwidths_hz = centres_hz / 9.26449 + 24.7
    modulations_hz = np.geomspace(4, 128, 8)
    window = np.hamming(4096)
    energy = np.zeros((23, 8))
    for band_index, (centre_hz, bandwidth_hz) in enumerate(zip(centres_hz, bandwidths_hz, strict=True)):
        filtered = signal.sosfilt(design_gammatone_sections(centre_hz, bandwidth_hz), samples.astype(np.float64))
        envelope = np.abs(signal.hilbert(filtered, fft.next_fast_len(len(samples))))[: len(samples)]
        for modulation_index, modulation_hz in enumerate(modulations_hz):
            w = np.tan(np.pi * modulation_hz / SAMPLE_RATE)
            output = signal.lfilter([w / 2, 0, -w / 2], [1 + w / 2 + w**2, 2 * w**2 - 2, 1 - w / 2 + w**2], envelope)
            frames = np.lib.stride_tricks.sliding_window_view(np.pad(output, (3072, -len(output) % 1024)), 4096)[::1024]
            energy[band_index, modulation_index] = ((frames * window) ** 2).sum(axis=1).mean()
    cutoff_hz = bandwidths_hz[np.flatnonzero(energy.sum(axis=1).cumsum() > 0.9 * energy.sum())[0]]
    lower_edges = modulations_hz - np.tan(np.pi * modulations_hz / SAMPLE_RATE) / 2 * SAMPLE_RATE / (2 * np.pi)
    return energy[:, :4].sum() / energy[:, 4:][:, lower_edges[4:] < cutoff_hz].sum()


def design_gammatone_sections(centre_hz, bandwidth_hz):
    """Return Slaney's four second-order sections, with unit gain at the centre."""
    angle, radius = 2 * np.pi * centre_hz / SAMPLE_RATE, np.exp(-1.019 * 2 * np.pi * bandwidth_hz / SAMPLE_RATE)
    roots = [sign * np.sqrt(3 + inner_sign * 2**1.5) for sign in (1, -1) for inner_sign in (1, -1)]
    poles = [1, -2 * radius * np.cos(angle), radius**2]
    sections = np.array([[1, -radius * (np.cos(angle) + root * np.sin(angle)), 0, *poles] for root in roots])
    sections[0, :3] /= abs(signal.freqz_sos(sections, [angle])[1][0])
    return sections
