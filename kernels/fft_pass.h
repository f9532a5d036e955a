// What follows a butterfly: the next stage of its pass, or the next pass of its transform.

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
