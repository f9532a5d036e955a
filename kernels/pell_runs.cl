// Each sample reads all its taps. A thread takes the coils that one load of 16 bytes brings.

#define PACKED (8 / REAL_BYTES)
#define THREADS_PER_SAMPLE (LANES / PACKED)

typedef struct ALIGNED(16) {
    cplx coils[PACKED];
} Pack;

KERNEL interpolate_runs(RUN_PARAMETERS) {
    SHARED Results results;
    const Task task = this_task(sample_count);
    const u32 lane = LOCAL_ID % THREADS_PER_SAMPLE * PACKED, stored = first_stored(task, runs, sample_count);
    grid += task.first_in_sweep / LANES * GROUP_STRIDE + lane;

    NO_UNROLL for (u32 at = LOCAL_ID / THREADS_PER_SAMPLE; at < RUNS * RUN_LENGTH; at += GROUP_SIZE / THREADS_PER_SAMPLE) {
        const u32 entry = entries_of(task, at / RUN_LENGTH) + at % RUN_LENGTH;
        const Sample sample = offsets_at(task, rows, entry);
        real z[WIDTH_Z], x[WIDTH_X];
        taps_z(z, sample, 0, 0);
        taps_x(x, sample, 0, 0);
        GLOBAL const cplx *start = grid + starts[entry];
        cplx sums[PACKED], row[PACKED];
        UNROLL for (int c = 0; c < PACKED; c++) sums[c] = CPLX_ZERO;
        UNROLL for (int k = 0; k < WIDTH_Z; k++) {
            UNROLL for (int i = 0; i < WIDTH_X; i++) {
                Pack cell = *(GLOBAL const Pack *)(start + k * STRIDE_Z + i * LANES);
                UNROLL for (int c = 0; c < PACKED; c++) row[c] = add_weighted(i ? row[c] : CPLX_ZERO, cell.coils[c], x[i]);
            }
            UNROLL for (int c = 0; c < PACKED; c++) sums[c] = add_weighted(sums[c], row[c], z[k]);
        }
        UNROLL for (int c = 0; c < PACKED; c++) results[at / RUN_LENGTH][lane + c][at % RUN_LENGTH] = sums[c];
    }
    BARRIER();
    store_results(results, samples, sample_count, stored, first_coil + task.first_in_sweep, end_coil);
}
