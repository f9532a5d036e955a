// Between the caller's order of a stack's samples and the order by partition, in runs of one length.

// Threads follow the caller's order both ways. Short runs then come back to a few partitions in turn,
// so the cache merges their accesses. A work-group moves HELD elements a thread, of one batch entry.
FUNCTION void reorder(GLOBAL element *to, GLOBAL const element *from, u32 samples, u32 run,
                      GLOBAL const u32 *starts, bool to_callers) {
    const u32 tiles = (samples - 1) / (HELD * GROUP_SIZE) + 1;
    const u32 first = GROUP_ID % tiles * (HELD * GROUP_SIZE) + LOCAL_ID;
    const u64 entry = (u64)(GROUP_ID / tiles) * samples;
    u32 places[HELD];
    element values[HELD];
    UNROLL for (int k = 0; k < HELD; k++) {
        const u32 sample = min(first + k * GROUP_SIZE, samples - 1);
        places[k] = starts[sample / run] + sample % run;
        values[k] = from[entry + (to_callers ? places[k] : sample)];
    }
    UNROLL for (int k = 0; k < HELD; k++) {
        const u32 sample = first + k * GROUP_SIZE;
        if (sample < samples) to[entry + (to_callers ? sample : places[k])] = values[k];
    }
}

#ifdef ENTRY_to_callers_order
KERNEL to_callers_order(OUTPUT(element) to, INPUT(element) from, u32 samples, u32 run, INPUT(u32) starts) {
    reorder(to, from, samples, run, starts, true);
}
#endif

#ifdef ENTRY_to_partition_order
KERNEL to_partition_order(OUTPUT(element) to, INPUT(element) from, u32 samples, u32 run, INPUT(u32) starts) {
    reorder(to, from, samples, run, starts, false);
}
#endif
