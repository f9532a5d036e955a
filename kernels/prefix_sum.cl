// Replaces each count by the sum of those before it. A work-group takes one chunk, whose length is a
// multiple of GROUP_SIZE * COUNTS_PER_THREAD.

// The sum of `own` over the threads before this one. It leaves that over all of them in the last of `sums`.
FUNCTION u32 sum_before(LOCAL u32 *sums, u32 own) {
    u32 sum = own;
    for (int reach = 1;; reach *= 2) {
        BARRIER();
        sums[LOCAL_ID] = sum;
        BARRIER();
        if (reach >= GROUP_SIZE) return sum - own;
        if (LOCAL_ID >= reach) sum += sums[LOCAL_ID - reach];
    }
}

FUNCTION u32 sum_of(LOCAL u32 *sums, GLOBAL const u32 *counts, u32 length) {
    u32 own = 0;
    for (u32 at = LOCAL_ID; at < length; at += GROUP_SIZE) own += counts[at];
    sum_before(sums, own);
    return sums[GROUP_SIZE - 1];
}

#ifdef ENTRY_sum_chunks
// For every chunk but the last.
KERNEL sum_chunks(GLOBAL const u32 *RESTRICT counts, u32 chunk, GLOBAL u32 *RESTRICT totals) {
    SHARED u32 sums[GROUP_SIZE];
    u32 total = sum_of(sums, counts + (u64)GROUP_ID * chunk, chunk);
    if (LOCAL_ID == 0) totals[GROUP_ID] = total;
}
#endif

#ifdef ENTRY_prefix_sum
KERNEL prefix_sum(GLOBAL u32 *RESTRICT counts, u64 length, u32 chunk, GLOBAL const u32 *RESTRICT totals) {
    SHARED u32 sums[GROUP_SIZE];
    u32 carried = sum_of(sums, totals, GROUP_ID);
    for (u32 done = 0; done < chunk; done += GROUP_SIZE * COUNTS_PER_THREAD) {
        u64 first = (u64)GROUP_ID * chunk + done + LOCAL_ID * COUNTS_PER_THREAD;
        u32 before[COUNTS_PER_THREAD], own = 0;
        UNROLL for (int k = 0; k < COUNTS_PER_THREAD; k++) {
            before[k] = own;
            if (first + k < length) own += counts[first + k];
        }
        u32 start = carried + sum_before(sums, own);
        carried += sums[GROUP_SIZE - 1];
        UNROLL for (int k = 0; k < COUNTS_PER_THREAD; k++)
            if (first + k < length) counts[first + k] = start + before[k];
    }
}
#endif
