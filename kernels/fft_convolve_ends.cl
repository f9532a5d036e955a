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

#ifdef ENTRY_fft_add_to_spectrum
// The same for every other lag, added to what other lags gave. Their grid has half the period, and
// `phases`, along z, y and x in turn, move them to their places.
KERNEL fft_add_to_spectrum(GLOBAL const cplx *RESTRICT grid, GLOBAL real *RESTRICT spectrum,
                           GLOBAL const cplx *RESTRICT phases, u64 length_z, u64 length_y,
                           u64 length_x, u64 is_first) {
    const u64 id = GLOBAL_ID;
    if (id >= length_z * length_y * length_x) return;
    const u64 z = id % length_z, y = id / length_z / length_x, x = id / length_z % length_x;
    const u64 period_z = length_z / 2, period_y = (length_y + 1) / 2, period_x = (length_x + 1) / 2;
    const cplx cell = grid[(z % period_z * period_y + y % period_y) * period_x + x % period_x];
    const cplx phase = cmul(cmul(phases[z], phases[length_z + y]), phases[length_z + length_y + x]);
    spectrum[id] = (is_first ? 0 : spectrum[id]) + cmul(cell, phase).x;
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
