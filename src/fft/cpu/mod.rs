//! FFT passes in SIMD lanes.
