// What a convolution needs besides its passes. A thread handles one of `count` outputs.

#ifdef ENTRY_fft_spectrum
// The real parts of a grid, with its first axis, of `length`, moved inside the others.
KERNEL fft_spectrum(GLOBAL const cplx *RESTRICT grid, GLOBAL real *RESTRICT spectrum, u64 count,
                    u64 length) {
    const u64 id = GLOBAL_ID;
    if (id >= count) return;
    const real value = grid[id % length * (count / length) + id / length].x;
    if (HALF) store_half((GLOBAL f16 *)spectrum + id, value);
    else spectrum[id] = value;
}
#endif

#ifdef ENTRY_fft_add_groups
// Adds up the images of `groups` groups of coils, on top of `image` unless they are the first.
KERNEL fft_add_groups(GLOBAL const cplx *RESTRICT sums, GLOBAL cplx *RESTRICT image, u64 count,
                      u64 groups, u64 first_coil) {
    const u64 id = GLOBAL_ID;
    if (id >= count) return;
    cplx sum = first_coil ? image[id] : CPLX_ZERO;
    for (u64 group = 0; group < groups; group++) sum = sum + sums[group * count + id];
    image[id] = sum;
}
#endif
