// One pass of the pruned FFT: each work-group transforms LINES lines of one group of coils.
// `from` and `to` may be the same, as a line is read whole before any of it is written.

#ifdef ROOT_BITS
// A power of the root of unity between this pass and the next, from a fine and a coarse table.
FUNCTION cplx root(GLOBAL const cplx *twiddles, INDEX power) {
    GLOBAL const cplx *fine = twiddles + ROOTS, *coarse = fine + (1 << ROOT_BITS);
    return cmul(fine[power % (1 << ROOT_BITS)], coarse[power >> ROOT_BITS]);
}

// Two factors, so that a thread makes only one lookup that its neighbours do not share.
FUNCTION void twiddle_for_next_pass(cplx *v, INDEX block, u32 butterfly,
                                    GLOBAL const cplx *twiddles) {
    const cplx own = root(twiddles, block * butterfly);
    v[0] = cmul(v[0], own);
    UNROLL for (int i = 1; i < TO_RADIX; i++) {
        v[i] = cmul(v[i], cmul(own, root(twiddles, block * (i * (LENGTH / TO_RADIX)))));
    }
}
#endif

// Runs stage `now` and passes its points on to stage `next`.
#define ADVANCE(now, next)                                                \
    EACH_ROUND {                                                          \
        const Task task = task_of(STAGE_##now, round);                    \
        if (!task.exists) continue;                                       \
        butterfly_##now(v + round * STAGE_##now.radix);                   \
        twiddle(v + round * STAGE_##now.radix, STAGE_##now, task, twiddles); \
    }                                                                     \
    exchange(v, tile, STAGE_##now, STAGE_##next, PITCHES_##now);

KERNEL fft(GLOBAL const cplx *from, GLOBAL cplx *to, u64 first_coil, u64 coils,
           GLOBAL const cplx *RESTRICT twiddles, GLOBAL const real *RESTRICT from_table,
           GLOBAL const real *RESTRICT to_table) {
#if WORKSPACE_BYTES
    WORKSPACE(word, tile);
#endif
    const u64 group = GROUP_ID / TILES;
    const INDEX first_line = (INDEX)(GROUP_ID % TILES) * LINES;
    cplx v[HELD];
    UNROLL for (int i = 0; i < HELD; i++) v[i] = CPLX_ZERO;

    EACH_ROUND {
        const Task task = task_of(STAGE_0, round);
        const INDEX line = first_line + task.line;
        if (!task.exists || (LINE_COUNT % LINES && line >= LINE_COUNT)) continue;
        if (FROM_IMAGES && group * LANES + LANE(line) >= coils) continue;
        load(v + round * FROM_RADIX, from + FROM_START(first_coil, group) + FROM_OFFSET(line),
             FROM_ORIGIN(line) + (INDEX)task.butterfly * FROM_SPACING, from_table);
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
              TO_ORIGIN(line) + (INDEX)task.butterfly * TO_SPACING, to_table);
    }
}
