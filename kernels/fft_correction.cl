// The factor of each pixel along an axis, as `KaiserBessel::at` has it. `stretch` is π times the width over the cells.
KERNEL fft_correction(GLOBAL FACTOR *RESTRICT factors, u64 count, real centre, real stretch, real beta, real at_zero) {
    const u64 pixel = GLOBAL_ID;
    if (pixel >= count) return;
    const real stretched = stretch * ((real)pixel - centre), z = sqrt(fmax(beta * beta - stretched * stretched, 1e-300));
    factors[pixel] = (FACTOR)(z / (sinh(z) * at_zero));
}
