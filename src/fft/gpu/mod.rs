//! FFT passes as generated kernels.
