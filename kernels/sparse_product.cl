// y = alpha A x + addend, for a batch of vectors and a matrix of BLOCK by BLOCK entries in CSR form.
//
// A strip is one row of one entry. A work-group takes consecutive rows of at most STRIPS strips, or one
// longer row. Threads load the strips side by side, whatever rows they are in, and keep them for the
// whole batch.

#define STRIPS (HELD * GROUP_SIZE)

// The first row of a work-group, and that row's first entry.
typedef struct ALIGNED(8) { u32 row, entry; } Task;

FUNCTION void finish(GLOBAL element *y, GLOBAL const element *addend, u64 at, element sum, element alpha, u32 adds) {
    y[at] = adds ? addend[at] + product_of(sum, alpha) : product_of(sum, alpha);
}

KERNEL sparse_product(GLOBAL element *y, GLOBAL const element *addend, INPUT(element) x, u32 batch,
                      u32 y_length, u32 x_length, INPUT(Task) tasks, INPUT(u32) row_starts,
                      INPUT(u32) columns, INPUT(factor) values, element alpha, u32 adds) {
    SHARED element terms[STRIPS > 2 * GROUP_SIZE ? STRIPS : 2 * GROUP_SIZE];
    const Task task = tasks[GROUP_ID], next = tasks[GROUP_ID + 1];
    const u32 strips = (next.entry - task.entry) * BLOCK, rows = (next.row - task.row) * BLOCK;
    columns += task.entry;
    values += (u64)task.entry * BLOCK * BLOCK;
    u64 first = task.row * BLOCK;

    // One of the two loops is empty. PoCL miscompiles some branches that hold a barrier.
    const bool is_long = strips > STRIPS;
    for (u64 line = 0; line < (is_long ? (u64)batch * BLOCK : 0); line++) {
        const u64 member = line / BLOCK, within = line % BLOCK;
        Sum sum = empty_sum();
        UNROLL_BY(HELD) for (u32 strip = LOCAL_ID * BLOCK + within; strip < strips; strip += GROUP_SIZE * BLOCK) {
            const u64 start = member * x_length + columns[strip / BLOCK] * BLOCK;
            UNROLL for (int j = 0; j < BLOCK; j++) sum = plus(sum, times(x[start + j], values[strip * BLOCK + j]));
        }
        sum = group_sum((LOCAL Sum *)terms, sum);
        if (LOCAL_ID == 0) finish(y, addend, first + member * y_length + within, sum.high, alpha, adds);
        BARRIER();
    }

    u32 starts[HELD];
    factor factors[HELD][BLOCK];
    UNROLL for (int i = 0; i < HELD; i++) {
        const u32 strip = i * GROUP_SIZE + LOCAL_ID;
        if (strip >= strips) continue;
        starts[i] = columns[strip / BLOCK] * BLOCK;
        UNROLL for (int j = 0; j < BLOCK; j++) factors[i][j] = values[strip * BLOCK + j];
    }
    for (u32 member = 0; member < (is_long ? 0 : batch); member++, x += x_length, first += y_length) {
        UNROLL for (int i = 0; i < HELD; i++) {
            const u32 strip = i * GROUP_SIZE + LOCAL_ID;
            if (strip >= strips) continue;
            element term = times(x[starts[i]], factors[i][0]);
            UNROLL for (int j = 1; j < BLOCK; j++) term = term + times(x[starts[i] + j], factors[i][j]);
            terms[strip] = term;
        }
        BARRIER();
        for (u32 row = LOCAL_ID; row < rows; row += GROUP_SIZE) {
            const u32 own = task.row + row / BLOCK, end = (row_starts[own + 1] - task.entry) * BLOCK;
            element sum = ZERO;
            for (u32 strip = (row_starts[own] - task.entry) * BLOCK + row % BLOCK; strip < end; strip += BLOCK)
                sum = sum + terms[strip];
            finish(y, addend, first + row, sum, alpha, adds);
        }
        BARRIER();
    }
}
