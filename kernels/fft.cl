// One pass of the pruned FFT.

KERNEL fft(GLOBAL const cplx *from, GLOBAL cplx *to, u64 first_coil, u64 coils,
           GLOBAL const cplx *RESTRICT twiddles, GLOBAL const real *RESTRICT from_table,
           GLOBAL const real *RESTRICT to_table, GLOBAL const u32 *RESTRICT reaches) {
#if WORKSPACE_BYTES
    WORKSPACE(word, tile);
#else
    LOCAL word *tile = 0;
#endif
    const u32 number = BACKWARDS ? GROUP_COUNT - 1 - GROUP_ID : GROUP_ID;
    transform_tile(from, to, first_coil, coils, number / TILES, (INDEX)(number % TILES) * LINES, LINE_COUNT,
                   LINE_COUNT % LINES, tile, twiddles, from_table, to_table, reaches);
}
