// spmv for lines of samples in 1D or 2D, in runs of RUN_LENGTH that are neighbours in the caller's order.
// A run fills whole sectors of each coil's results. The runs are sorted, so a work-group's runs share the grid through the cache.
//
// `runs` holds each run's first sample. `starts` and `rows` have RUN_LENGTH entries for each run, as `locate_runs` writes them.

#define RUN_PARAMETERS                                                                                          \
    GLOBAL const u32 *RESTRICT runs, GLOBAL const u32 *RESTRICT starts, GLOBAL const real *RESTRICT rows,       \
    u32 sample_count, GLOBAL const cplx *RESTRICT grid, GLOBAL cplx *RESTRICT samples, u32 first_coil, u32 end_coil

// A work-group takes RUNS runs of COILS coils. Where it has too few, it repeats the last.
typedef struct {
    u32 run_count, first_run, first_in_sweep;
} Task;

FUNCTION Task this_task(u32 sample_count) {
    const u32 run_count = (sample_count + RUN_LENGTH - 1) / RUN_LENGTH, tasks = (run_count + RUNS - 1) / RUNS;
    const Task task = {run_count, TASK % tasks * RUNS, TASK / tasks * COILS};
    return task;
}

// Where a run's entries begin.
FUNCTION u32 entries_of(Task task, u32 run) { return min(task.first_run + run, task.run_count - 1) * RUN_LENGTH; }

FUNCTION Sample offsets_at(Task task, GLOBAL const real *rows, u32 entry) {
    const Sample sample = {0, 0, 0, rows[entry], 0, rows[(u64)ROW_X * task.run_count * RUN_LENGTH + entry]};
    return sample;
}

// The results for STORED samples of each run.
typedef cplx Results[RUNS][COILS][STORED + 1];

// A thread stores one sample of a run, for every STORERS-th coil.
#define STORERS (GROUP_SIZE / (RUNS * STORED))
#define STORER ((u32)LOCAL_ID / STORED % STORERS)
#define STORED_RUN ((u32)LOCAL_ID / STORED / STORERS)

// This thread's first sample, or one past all.
FUNCTION u32 first_stored(Task task, GLOBAL const u32 *runs, u32 sample_count) {
    const bool exists = STORED_RUN < RUNS && task.first_run + STORED_RUN < task.run_count;
    return exists ? runs[task.first_run + STORED_RUN] + (u32)LOCAL_ID % STORED : sample_count;
}

FUNCTION void store_results(LOCAL Results results, GLOBAL cplx *samples, u32 sample_count, u32 index, u32 coil, u32 end_coil) {
    if (index >= sample_count) return;
    coil += STORER;
    samples += past_start(index);
    UNROLL for (u32 further = 0; further < COILS; further += STORERS)
        if (STORER + further < COILS && coil + further < end_coil)
            samples[COIL_START(coil + further, sample_count)] = results[STORED_RUN][STORER + further][(u32)LOCAL_ID % STORED];
}
