// A counting sort of the samples into the arrays that pell.h describes. A thread takes one sample.
//
// `bounds` holds each key's count, then after a prefix sum where its samples begin, and after
// `scatter` where they end.

#ifdef ENTRY_count_keys
KERNEL count_keys(POINT_PARAMETERS, GLOBAL u32 *bounds, GLOBAL Summary *summary) {
    if (GLOBAL_ID >= sample_count) return;
    Located located = locate(axes, points, format, GLOBAL_ID);
    if (located.is_valid) ATOMIC_ADD(bounds + located.key, 1u);
    else ATOMIC_MAX(&summary->has_bad_point, 1u);
}
#endif

// A thread takes one of every PROBE_SPACING samples, and the one after it.
#ifdef ENTRY_probe_order
KERNEL probe_order(POINT_PARAMETERS, GLOBAL Summary *summary) {
    u64 sample = GLOBAL_ID * PROBE_SPACING;
    if (sample + 1 >= sample_count) return;
    u32 boxes = 0, step = 0;
    NO_UNROLL for (int next = 0; next < 2; next++) {
        const Located located = locate(axes, points, format, sample + next);
        boxes ^= located.key / axes[Z].step;
        step = located.cell - step;
    }
    if (boxes == 0) ATOMIC_ADD(&summary->neighbours, 1u);
    // A step of at most one cell along x and along z.
    const u32 across = axes[X].stride, down = axes[Z].stride;
    if (min(step + across, min(step + across + down, step + across - down)) <= 2 * across) ATOMIC_ADD(&summary->short_steps, 1u);
}
#endif

// The arrays of pell_runs.h. A run takes its place from the sample in its middle, among the LISTED samples of a work-group.
#ifdef ENTRY_locate_runs
KERNEL locate_runs(POINT_PARAMETERS, GLOBAL const u32 *RESTRICT order, GLOBAL Summary *summary,
                   GLOBAL u32 *RESTRICT runs, GLOBAL u32 *RESTRICT starts, GLOBAL real *RESTRICT rows) {
    SHARED u32 found[LISTED], count, first_run;
    if (LOCAL_ID == 0) count = 0;
    BARRIER();
    const u32 first = GROUP_ID * LISTED, end = min(first + LISTED, sample_count);
    for (u32 sorted = first + LOCAL_ID; sorted < end; sorted += GROUP_SIZE) {
        const u32 sample = order[sorted], run = sample - sample % RUN_LENGTH;
        if (sample == min(run + RUN_LENGTH / 2, sample_count - 1)) found[ATOMIC_ADD(&count, 1u)] = run;
    }
    BARRIER();
    if (LOCAL_ID == 0) first_run = ATOMIC_ADD(&summary->listed_runs, count);
    BARRIER();

    const u64 entries = (sample_count + RUN_LENGTH - 1) / RUN_LENGTH * RUN_LENGTH;
    NO_UNROLL for (u32 at = LOCAL_ID; at < count * RUN_LENGTH; at += GROUP_SIZE) {
        const u32 run = found[at / RUN_LENGTH], entry = first_run * RUN_LENGTH + at;
        const Located located = locate(axes, points, format, min(run + at % RUN_LENGTH, sample_count - 1));
        if (at % RUN_LENGTH == 0) runs[entry / RUN_LENGTH] = run;
        starts[entry] = located.cell;
        UNROLL for (int along = Z; along <= X; along++)
            if (axes[along].column != MISSING) rows[axes[along].column * entries + entry] = located.offsets[along];
    }
}
#endif

// `ranks` is the inverse of `order`, for the plans that need it.
#ifdef ENTRY_scatter
KERNEL scatter(POINT_PARAMETERS, GLOBAL u32 *bounds, GLOBAL u32 *order, GLOBAL u32 *ranks, u32 has_ranks) {
    if (GLOBAL_ID >= sample_count) return;
    u32 sample = GLOBAL_ID, sorted = ATOMIC_ADD(bounds + locate(axes, points, format, sample).key, 1u);
    order[sorted] = sample;
    if (has_ranks) ranks[sample] = sorted;
}
#endif

// `scatter` leaves a key's samples in no fixed order. This is one pass of a merge sort that fixes it:
// MERGED_RUNS ascending runs of `run` samples become one.
#ifdef ENTRY_merge_runs
KERNEL merge_runs(GLOBAL const u32 *RESTRICT bounds, u32 key_count, u32 sample_count, u32 run,
                  GLOBAL const u32 *RESTRICT runs, GLOBAL u32 *order, GLOBAL u32 *ranks, u32 has_ranks) {
    if (GLOBAL_ID >= sample_count) return;
    u32 at = GLOBAL_ID, sample = runs[at], key = count_at_most(bounds, key_count, at);
    u32 begin = key ? bounds[key - 1] : 0;
    u32 first = begin + (at - begin) / run / MERGED_RUNS * MERGED_RUNS * run;
    u32 end = min((u64)bounds[key], first + (u64)MERGED_RUNS * run), sorted = first - 1;
    for (u32 other = first; other < end; other += run)
        sorted += count_at_most(runs + other, min(run, end - other), sample);
    order[sorted] = sample;
    if (has_ranks) ranks[sample] = sorted;
}
#endif

// Reading at random is faster than writing at random, so only `order` is scattered.
#ifdef ENTRY_gather_rows
KERNEL gather_rows(POINT_PARAMETERS, GLOBAL const u32 *RESTRICT bounds, GLOBAL const u32 *RESTRICT order,
                   GLOBAL const cplx *RESTRICT weights, u32 stored_taps, GLOBAL u32 *RESTRICT places,
                   GLOBAL real *RESTRICT rows) {
    if (GLOBAL_ID >= sample_count) return;
    u32 sorted = GLOBAL_ID, sample = order[sorted];
    Located located = locate(axes, points, format, sample);
    places[sorted] = located.place | min(bounds[located.key] - sorted, 255u) << 24;
    for (u64 tap = 0; tap < stored_taps; tap++)
        ((GLOBAL cplx *)rows)[tap * sample_count + sorted] = weights[(u64)sample * stored_taps + tap];
    UNROLL for (int along = Z; along <= X; along++)
        if (!stored_taps && axes[along].column != MISSING)
            rows[(u64)axes[along].column * sample_count + sorted] = located.offsets[along];
}
#endif

// Says where one coil's interpolated values wait for `unsort`. The 2^bucket_bits samples that are neighbours in the caller's order
// share a bucket, which fits the cache. A work-group's samples of one bucket get neighbouring slots, so they are stored in runs.
#ifdef ENTRY_assign_slots
KERNEL assign_slots(GLOBAL const u32 *RESTRICT order, u32 sample_count, u32 bucket_bits, GLOBAL Summary *summary,
                    GLOBAL u32 *RESTRICT slots, GLOBAL u32 *RESTRICT ranks) {
    // A byte for each bucket counts the group's earlier samples in it, of which there are at most 255.
    SHARED u64 earlier[GROUP_SIZE + 1];
    SHARED u32 first_slots[MAX_BUCKETS];
    const bool exists = GLOBAL_ID < sample_count;
    const u32 sample = exists ? order[GLOBAL_ID] : 0, bucket = sample >> bucket_bits;
    earlier[LOCAL_ID + 1] = (u64)exists << 8 * bucket;
    if (LOCAL_ID == 0) earlier[0] = 0;
    BARRIER();
    for (int distance = 1; distance < GROUP_SIZE; distance *= 2) {
        const u64 sum = earlier[LOCAL_ID] + (LOCAL_ID >= distance ? earlier[LOCAL_ID - distance] : 0);
        BARRIER();
        earlier[LOCAL_ID] = sum;
        BARRIER();
    }
    if (LOCAL_ID < MAX_BUCKETS) {
        const u32 count = (earlier[GROUP_SIZE - 1] >> 8 * LOCAL_ID & 255) + (earlier[GROUP_SIZE] >> 8 * LOCAL_ID & 255);
        first_slots[LOCAL_ID] = ((u32)LOCAL_ID << bucket_bits) + ATOMIC_ADD(summary->taken_slots + LOCAL_ID, count);
    }
    BARRIER();
    if (exists) slots[GLOBAL_ID] = ranks[sample] = first_slots[bucket] + (earlier[LOCAL_ID] >> 8 * bucket & 255);
}
#endif
