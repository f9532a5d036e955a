// One pass of the pruned FFT: each work-group transforms LINES lines of one group of coils.
// `from` and `to` may be the same, as a line is read whole before any of it is written.

#define REACH(line) \
    (FROM_SKIPS_CORNERS ? reaches[FROM_OFFSET(line) / REACH_RUN] : TO_SKIPS_CORNERS ? reaches[TO_OFFSET(line) / REACH_RUN] : 0)

KERNEL fft(GLOBAL const cplx *from, GLOBAL cplx *to, u64 first_coil, u64 coils,
           GLOBAL const cplx *RESTRICT twiddles, GLOBAL const real *RESTRICT from_table,
           GLOBAL const real *RESTRICT to_table, GLOBAL const u32 *RESTRICT reaches) {
#if WORKSPACE_BYTES
    WORKSPACE(word, tile);
#endif
    const u32 tile_number = BACKWARDS ? GROUP_COUNT - 1 - GROUP_ID : GROUP_ID;
    const u64 group = tile_number / TILES;
    const INDEX first_line = (INDEX)(tile_number % TILES) * LINES;
    cplx v[HELD];
    UNROLL for (int i = 0; i < HELD; i++) v[i] = CPLX_ZERO;

    EACH_ROUND {
        const Task task = task_of(STAGE_0, round);
        const INDEX line = first_line + task.line;
        if (!task.exists || (LINE_COUNT % LINES && line >= LINE_COUNT)) continue;
        if (FROM_IMAGES && group * LANES + LANE(line) >= coils) continue;
        const u32 reach = REACH(line);
        if (TO_SKIPS_CORNERS && reach == 0) continue;
        load(v + round * FROM_RADIX, from + FROM_START(first_coil, group) + FROM_OFFSET(line),
             FROM_ORIGIN(line) + (INDEX)task.butterfly * FROM_SPACING, from_table, reach);
    }

    EARLY_STAGES

    EACH_ROUND {
        const Task task = task_of(LAST_STAGE, round);
        const INDEX line = first_line + task.line;
        if (!task.exists || (LINE_COUNT % LINES && line >= LINE_COUNT)) continue;
        if (TO_IMAGES && group * LANES + LANE(line) >= coils) continue;
        LAST_BUTTERFLY(v + round * TO_RADIX);
#ifdef ROOT_BITS
        twiddle_for_next_pass(v + round * TO_RADIX, BLOCK(line), task.butterfly, twiddles);
#endif
        store(v + round * TO_RADIX, to + TO_START(first_coil, group) + TO_OFFSET(line),
              TO_ORIGIN(line) + (INDEX)task.butterfly * TO_SPACING, to_table, REACH(line));
    }
}
