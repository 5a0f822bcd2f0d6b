"""Inverse synthetic aperture imaging: from a dwell of echoes to a focused range-Doppler image.

A dwell is held as *spectra*, (bursts, frequencies) complex64 on a uniform grid of time and of rising
frequency. A scatterer `d` range cells away gives exp(-j 2 pi d u), with u the frequency as a share of the
band, from -1/2 to 1/2. A missing burst is a row of zeros.
"""
