// What a convolution needs besides its passes. A thread handles one output, and a spectrum starts at `first`.

#ifdef ENTRY_fft_spectrum
// The real parts of `members` grids, each with its first axis, of `length`, moved inside the others.
KERNEL fft_spectrum(GLOBAL const cplx *RESTRICT grid, GLOBAL real *RESTRICT spectrum, u64 count,
                    u64 members, u64 length, u64 first) {
    const u64 id = GLOBAL_ID, cell = id % count;
    if (id >= members * count) return;
    const real value = grid[id - cell + cell % length * (count / length) + cell / length].x;
    if (HALF) store_half((GLOBAL f16 *)spectrum + first + id, value);
    else spectrum[first + id] = value;
}
#endif

#ifdef ENTRY_fft_add_to_spectrum
// The same for every other lag, added to what other lags gave. Their grid has half the period, and
// `phases`, along z, y and x in turn, move them to their places.
KERNEL fft_add_to_spectrum(GLOBAL const cplx *RESTRICT grid, GLOBAL real *RESTRICT spectrum,
                           GLOBAL const cplx *RESTRICT phases, u64 length_z, u64 length_y,
                           u64 length_x, u64 first) {
    const u64 id = GLOBAL_ID;
    if (id >= length_z * length_y * length_x) return;
    const u64 z = id % length_z, y = id / length_z / length_x, x = id / length_z % length_x;
    const u64 period_z = length_z / 2, period_y = (length_y + 1) / 2, period_x = (length_x + 1) / 2;
    const cplx cell = grid[(z % period_z * period_y + y % period_y) * period_x + x % period_x];
    const cplx phase = cmul(cmul(phases[z], phases[length_z + y]), phases[length_z + length_y + x]);
    spectrum[first + id] += cmul(cell, phase).x;
}
#endif

#ifdef ENTRY_fft_add_groups
// Adds up the images of `groups` groups of coils for each frame, on top of `images` unless they are the first.
KERNEL fft_add_groups(GLOBAL const cplx *RESTRICT sums, GLOBAL cplx *RESTRICT images, u64 pixels,
                      u64 groups, u64 first_coil, u64 first_frame) {
    const u32 tiles = (pixels - 1) / GROUP_SIZE + 1, frame = GROUP_ID / tiles;
    const u64 id = (u64)(GROUP_ID % tiles) * GROUP_SIZE + LOCAL_ID;
    if (id >= pixels) return;
    images += (first_frame + frame) * pixels;
    cplx sum = first_coil ? images[id] : CPLX_ZERO;
    for (u64 group = frame * groups; group < (frame + 1) * groups; group++) sum = sum + sums[group * pixels + id];
    images[id] = sum;
}
#endif
