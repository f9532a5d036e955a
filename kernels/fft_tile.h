// A work-group's part in one pass of the pruned FFT: up to LINES lines of one group of coils.
// `from` and `to` may be the same, as a line is read whole before any of it is written.

#define REACH(line) \
    (FROM_SKIPS_CORNERS ? reaches[FROM_OFFSET(line) / REACH_RUN] : TO_SKIPS_CORNERS ? reaches[TO_OFFSET(line) / REACH_RUN] : 0)

// `is_ragged` says whether `end_line` can fall inside a tile.
FUNCTION void transform_tile(GLOBAL const cplx *from, GLOBAL cplx *to, u64 first_coil, u64 coils, u64 group,
                             INDEX first_line, INDEX end_line, bool is_ragged, LOCAL word *tile,
                             GLOBAL const cplx *RESTRICT twiddles, GLOBAL const real *RESTRICT from_table,
                             GLOBAL const real *RESTRICT to_table, GLOBAL const u32 *RESTRICT reaches) {
    cplx v[HELD];
    UNROLL for (int i = 0; i < HELD; i++) v[i] = CPLX_ZERO;

    EACH_ROUND {
        const Task task = task_of(STAGE_0, round);
        const INDEX line = first_line + task.line;
        if (!task.exists || (is_ragged && line >= end_line)) continue;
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
        if (!task.exists || (is_ragged && line >= end_line)) continue;
        if (TO_IMAGES && group * LANES + LANE(line) >= coils) continue;
        LAST_BUTTERFLY(v + round * TO_RADIX);
#ifdef ROOT_BITS
        twiddle_for_next_pass(v + round * TO_RADIX, BLOCK(line), task.butterfly, twiddles);
#endif
        store(v + round * TO_RADIX, to + TO_START(first_coil, group) + TO_OFFSET(line),
              TO_ORIGIN(line) + (INDEX)task.butterfly * TO_SPACING, to_table, REACH(line));
    }

#if DISCARDED_ROW
    // The tile's rows of the grid are spent. Their whole cache lines need not be written back to memory.
    BARRIER();
    const u64 start = (u64)(from + FROM_START(first_coil, group) + FROM_OFFSET(first_line));
    const u32 rows = min((INDEX)LINES, end_line - first_line) / LANES;
    const u64 end = start + (u64)rows * DISCARDED_ROW * sizeof(cplx);
    for (u64 at = ((start + 127) / 128 + LOCAL_ID) * 128; at + 128 <= end; at += GROUP_SIZE * 128)
        asm volatile("discard.global.L2 [%0], 128;" : : "l"(at) : "memory");
#endif
}
