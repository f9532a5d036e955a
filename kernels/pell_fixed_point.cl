// What comes before and after reproducible spreading, which sums in fixed point with one scale for
// each coil: the real parts in the grid, and the imaginary parts in the residue.

#ifdef ENTRY_bound_sums
// A work-group takes one share of one coil. `gain` bounds every weight; stored ones have a bound for each sample.
KERNEL bound_sums(GLOBAL const cplx *RESTRICT samples, u32 sample_count, u32 first_coil, u32 shares,
                  real gain, GLOBAL const real *RESTRICT gains, u32 has_gains, GLOBAL u32 *exponents) {
    SHARED real sums[GROUP_SIZE];
    u32 coil = GROUP_ID / shares;
    samples += COIL_START(first_coil + coil, sample_count);
    real sum = 0;
    u32 first = GROUP_ID % shares * GROUP_SIZE * LOADS_IN_FLIGHT + LOCAL_ID;
    for (; first < sample_count; first += shares * GROUP_SIZE * LOADS_IN_FLIGHT) {
        UNROLL for (int k = 0; k < LOADS_IN_FLIGHT; k++) {
            u32 sample = min(first + k * GROUP_SIZE, sample_count - 1);
            cplx value = samples[past_start(sample)];
            real size = (fabs(value.x) + fabs(value.y)) * (has_gains ? gains[sample] : gain);
            sum += sample == first + k * GROUP_SIZE ? size : 0;
        }
    }
    sums[LOCAL_ID] = sum;
    BARRIER();
    if (LOCAL_ID > 0) return;
    for (int other = 1; other < GROUP_SIZE; other++) sum += sums[other];
    ATOMIC_MAX(exponents + coil, biased_exponent(sum));
}
#endif

#ifdef ENTRY_finish_sums
// A work-group takes one chunk of a row of the grid, and leaves the residue zero for next time.
KERNEL finish_sums(GLOBAL const u32 *RESTRICT exponents, u32 lanes, u64 row_length, u32 chunks_in_row,
                   u32 rows_in_group, GLOBAL cplx *RESTRICT grid, GLOBAL cplx *RESTRICT residue) {
    u32 row = GROUP_ID / chunks_in_row;
    u64 first = (u64)(GROUP_ID % chunks_in_row) * (GROUP_SIZE * LOADS_IN_FLIGHT);
    u32 length = min(row_length - first, (u64)GROUP_SIZE * LOADS_IN_FLIGHT), first_lane = first % lanes;
    exponents += row / rows_in_group * lanes;
    grid += row * row_length + first;
    residue += row * row_length + first;

    cplx re[LOADS_IN_FLIGHT], im[LOADS_IN_FLIGHT];
    UNROLL for (int k = 0; k < LOADS_IN_FLIGHT; k++) {
        u32 at = k * GROUP_SIZE + LOCAL_ID;
        re[k] = at < length ? grid[at] : CPLX_ZERO;
        im[k] = at < length ? residue[at] : CPLX_ZERO;
    }
    UNROLL for (int k = 0; k < LOADS_IN_FLIGHT; k++) {
        u32 at = k * GROUP_SIZE + LOCAL_ID, exponent = exponents[(first_lane + at) % lanes];
        real unit = exponent == NOT_FINITE ? AS_REAL(~(real_bits)0) : 1 / fixed_point_scale(exponent);
        if (at >= length) continue;
        grid[at] = make_cplx(from_fixed_point(re[k]), from_fixed_point(im[k])) * unit;
        residue[at] = CPLX_ZERO;
    }
}
#endif
