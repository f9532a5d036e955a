// Between the caller's samples and one group's copy in sorted order, which is [sample][LANES coils].
// The copy of one lane may be divided into buckets, by `assign_slots`.

#ifdef ENTRY_unsort
// For one lane. Scattered reads are more than twice as fast as scattered writes of part of a sector.
KERNEL unsort(GLOBAL const u32 *RESTRICT ranks, u32 sample_count, GLOBAL const cplx *RESTRICT sorted,
              GLOBAL cplx *RESTRICT samples, u32 first_coil, u32 coil_count) {
    u32 first = GROUP_ID * TILE + LOCAL_ID;
    samples += COIL_START(first_coil, sample_count);
    cplx values[TILE / GROUP_SIZE];
    UNROLL for (int k = 0; k < TILE / GROUP_SIZE; k++)
        values[k] = sorted[ranks[min(first + k * GROUP_SIZE, sample_count - 1)]];
    UNROLL for (int k = 0; k < TILE / GROUP_SIZE; k++)
        if (first + k * GROUP_SIZE < sample_count) samples[past_start(first + k * GROUP_SIZE)] = values[k];
}
#endif

#ifdef ENTRY_transpose
#define EACH_VALUE(at) UNROLL for (u32 base = 0, at = LOCAL_ID; base < TILE * LANES; base += GROUP_SIZE, at += GROUP_SIZE)

// A work-group turns TILE samples round in local memory, so that both sides move whole sectors.
KERNEL transpose(GLOBAL const u32 *RESTRICT ranks, u32 sample_count, GLOBAL cplx *RESTRICT sorted,
                 GLOBAL cplx *RESTRICT samples, u32 first_coil, u32 coil_count) {
    SHARED cplx tile[LANES][TILE + 2];
    u32 first = GROUP_ID * TILE, count = min((u32)TILE, sample_count - first);
    ranks += first;
    samples += COIL_START(first_coil, sample_count) + past_start(first);
#define IN_SAMPLES(at) (at % TILE < count && at / TILE < coil_count)
#define IN_SORTED(at) (at / LANES < count && at % LANES < coil_count)
#define SAMPLE(at) samples[COILS_APART(first_coil, at / TILE, sample_count) + samples_apart(first, at % TILE)]
#define SORTED(at) sorted[(u64)ranks[at / LANES] * LANES + at % LANES]
#if TO_SORTED
    EACH_VALUE(at) if (IN_SAMPLES(at)) tile[at / TILE][at % TILE] = SAMPLE(at);
    BARRIER();
    EACH_VALUE(at) if (IN_SORTED(at)) SORTED(at) = tile[at % LANES][at / LANES];
#else
    EACH_VALUE(at) if (IN_SORTED(at)) tile[at % LANES][at / LANES] = SORTED(at);
    BARRIER();
    EACH_VALUE(at) if (IN_SAMPLES(at)) SAMPLE(at) = tile[at / TILE][at % TILE];
#endif
}
#endif
