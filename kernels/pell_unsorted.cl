// spmv in the caller's order, for lines of samples in 1D or 2D. Neighbours share the grid through the cache, and each coil's
// results are stored in whole sectors. `starts` and `rows` are as `locate_rows` writes them.

// A thread takes the coils that one load of 16 bytes brings.
#define PACKED (8 / REAL_BYTES)
#define THREADS_PER_SAMPLE (LANES / PACKED)

typedef struct ALIGNED(16) {
    cplx coils[PACKED];
} Pack;

KERNEL interpolate_unsorted(GLOBAL const u32 *RESTRICT starts, GLOBAL const real *RESTRICT rows, u32 sample_count,
                            GLOBAL const cplx *RESTRICT grid, GLOBAL cplx *RESTRICT samples, u32 first_coil, u32 end_coil) {
    SHARED cplx results[LANES][SPAN + 1];
    const u32 spans = (sample_count + SPAN - 1) / SPAN;
    const u32 group = TASK / spans, first = TASK % spans * SPAN, lane = LOCAL_ID % THREADS_PER_SAMPLE * PACKED;

    NO_UNROLL for (u32 at = LOCAL_ID / THREADS_PER_SAMPLE; at < SPAN; at += GROUP_SIZE / THREADS_PER_SAMPLE) {
        u32 index = min(first + at, sample_count - 1);
        Sample sample = {index, index, 0, rows[index], 0, rows[(u64)ROW_X * sample_count + index]};
        real z[WIDTH_Z], x[WIDTH_X];
        taps_z(z, sample, rows, sample_count);
        taps_x(x, sample, rows, sample_count);
        GLOBAL const cplx *start = grid + group * GROUP_STRIDE + starts[index] + lane;
        cplx sums[PACKED], row[PACKED];
        UNROLL for (int c = 0; c < PACKED; c++) sums[c] = CPLX_ZERO;
        UNROLL for (int k = 0; k < WIDTH_Z; k++) {
            UNROLL for (int i = 0; i < WIDTH_X; i++) {
                Pack cell = *(GLOBAL const Pack *)(start + k * STRIDE_Z + i * LANES);
                UNROLL for (int c = 0; c < PACKED; c++) row[c] = add_weighted(i ? row[c] : CPLX_ZERO, cell.coils[c], x[i]);
            }
            UNROLL for (int c = 0; c < PACKED; c++) sums[c] = add_weighted(sums[c], row[c], z[k]);
        }
        UNROLL for (int c = 0; c < PACKED; c++) results[lane + c][at] = sums[c];
    }
    BARRIER();

    UNROLL for (u32 base = 0, at = LOCAL_ID; base < LANES * SPAN; base += GROUP_SIZE, at += GROUP_SIZE) {
        u32 coil = first_coil + group * LANES + at / SPAN, index = first + at % SPAN;
        if (at < LANES * SPAN && coil < end_coil && index < sample_count)
            samples[COIL_START(coil, sample_count) + past_start(index)] = results[at / SPAN][at % SPAN];
    }
}
