// For samples in 2D that are mostly within a cell of the one before, as on an oversampled readout.
//
// A thread takes one coil and one run. It keeps the cells under the window in registers, and loads only the row or the column
// that the window moves onto. That takes the slot of the one that it leaves, so weights are staged in the order of the slots.
// The run's first sample has its taps in slots 0, 1, 2 and so on.

#define EACH_ROW(j) UNROLL for (int j = 0; j < WIDTH_Z; j++)
#define EACH_COLUMN(i) UNROLL for (int i = 0; i < WIDTH_X; i++)
#define TAPS (WIDTH_Z * WIDTH_X)

// A move is the slots of the first cell to load, as z * WIDTH_X + x, or one of these.
enum { JUMP = TAPS, STAY };

// The cells are offsets in the grid. A JUMP loads the whole window, and uses the two fields differently:
// `column_cell` is then the window's first cell, and `row_cell` holds that cell's slots.
typedef struct ALIGNED(16) {
    real z[WIDTH_Z], x[WIDTH_X];
    u32 row_move, row_cell, column_move, column_cell;
} Step;

FUNCTION int row_of(u32 start) { return start / (u32)STRIDE_Z; }
FUNCTION int column_of(u32 start) { return start % (u32)STRIDE_Z / LANES; }

// `cell` is a row or a column, and `origin` that of the run's first sample.
FUNCTION u32 slot_of(int cell, int origin, u32 width) { return (cell + width - origin % width) % width; }

// From the starts of a sample, of the one before it and of the run's first.
FUNCTION void stage(LOCAL Step *step, Sample sample, u32 start, u32 before, u32 origin) {
    const u32 z = slot_of(row_of(start), row_of(origin), WIDTH_Z), x = slot_of(column_of(start), column_of(origin), WIDTH_X);
    real taps[16];
    taps_z(taps, sample, 0, 0);
    EACH_ROW(j) (z + j < WIDTH_Z ? step->z + z : step->z + z - WIDTH_Z)[j] = taps[j];
    taps_x(taps, sample, 0, 0);
    EACH_COLUMN(i) (x + i < WIDTH_X ? step->x + x : step->x + x - WIDTH_X)[i] = taps[i];

    // Going up, it is the last tap that is new.
    const int down = row_of(start) - row_of(before), across = column_of(start) - column_of(before);
    const bool jumps = down < -1 || down > 1 || across < -1 || across > 1;
    const u32 new_row = down > 0 ? WIDTH_Z - 1 : 0, new_column = across > 0 && !jumps ? WIDTH_X - 1 : 0;
    step->row_move = jumps ? JUMP : down ? (z + new_row) % WIDTH_Z * WIDTH_X + x : STAY;
    step->row_cell = jumps ? z * WIDTH_X + x : start + new_row * (u32)STRIDE_Z;
    step->column_move = across && !jumps ? z * WIDTH_X + (x + new_column) % WIDTH_X : STAY;
    step->column_cell = start + new_column * LANES;
}

// Registers cannot be indexed by a variable, so each move has a case of its own.
#define CASE(move, BODY) case move: if (move < TAPS) { const int z = (move) / WIDTH_X % WIDTH_Z, x = (move) % WIDTH_X; BODY } break;
#define CASES_7(n, BODY) CASE(n, BODY) CASE(n + 1, BODY) CASE(n + 2, BODY) CASE(n + 3, BODY) CASE(n + 4, BODY) CASE(n + 5, BODY) CASE(n + 6, BODY)
#define WITH_SLOTS_OF(move, BODY)                                                                                              \
    switch (move) {                                                                                                            \
        CASES_7(0, BODY) CASES_7(7, BODY) CASES_7(14, BODY) CASES_7(21, BODY) CASES_7(28, BODY) CASES_7(35, BODY) CASES_7(42, BODY) \
    }

#if TAPS > 49
#error "the switch has too few cases for this window"
#endif

typedef cplx Window[WIDTH_Z][WIDTH_X];

FUNCTION void move_window(Window window, GLOBAL const cplx *grid, Step step) {
    if (step.row_move < JUMP) {
        GLOBAL const cplx *row = grid + step.row_cell;
        WITH_SLOTS_OF(step.row_move, EACH_COLUMN(i) window[z][(x + i) % WIDTH_X] = row[i * LANES];)
    } else if (step.row_move == JUMP) {
        const u32 z = step.row_cell / WIDTH_X, x = step.row_cell % WIDTH_X;
        EACH_ROW(j) {
            const u32 row = step.column_cell + (j < z ? j + WIDTH_Z - z : j - z) * (u32)STRIDE_Z;
            EACH_COLUMN(i) window[j][i] = grid[row + (i < x ? i + WIDTH_X - x : i - x) * LANES];
        }
    }
    if (step.column_move < JUMP) {
        GLOBAL const cplx *column = grid + step.column_cell;
        WITH_SLOTS_OF(step.column_move, EACH_ROW(j) window[(z + j) % WIDTH_Z][x] = column[j * STRIDE_Z];)
    }
}

KERNEL interpolate_sliding(RUN_PARAMETERS) {
    SHARED Step steps[RUNS][RUN_LENGTH + 1];
    SHARED Results results;
    const Task task = this_task(sample_count);
    const u32 stored = first_stored(task, runs, sample_count);
    // Threads past the last run or coil repeat its work.
    const u32 run = min((u32)LOCAL_ID / COILS, RUNS - 1u), member = (u32)LOCAL_ID % COILS;
    const u32 coil = min(task.first_in_sweep + member, end_coil - first_coil - 1);
    grid += coil / LANES * GROUP_STRIDE + coil % LANES;

    Window window;
    GLOBAL const cplx *first = grid + starts[entries_of(task, run)];
    EACH_ROW(j) EACH_COLUMN(i) window[j][i] = first[j * STRIDE_Z + i * LANES];
    UNROLL for (u32 base = 0, at = LOCAL_ID; base < RUNS * RUN_LENGTH; base += GROUP_SIZE, at += GROUP_SIZE) {
        if (at >= RUNS * RUN_LENGTH) break;
        const u32 origin = entries_of(task, at / RUN_LENGTH), entry = origin + at % RUN_LENGTH;
        stage(&steps[at / RUN_LENGTH][at % RUN_LENGTH], offsets_at(task, rows, entry), starts[entry], starts[max(entry, origin + 1) - 1], starts[origin]);
    }

    NO_UNROLL for (u32 done = 0; done < RUN_LENGTH; done += STORED) {
        BARRIER();
        NO_UNROLL for (int at = 0; at < STORED; at++) {
            const Step step = steps[run][done + at];
            move_window(window, grid, step);
            cplx sum, row;
            EACH_ROW(j) {
                EACH_COLUMN(i) row = i ? add_weighted(row, window[j][i], step.x[i]) : window[j][i] * step.x[i];
                sum = j ? add_weighted(sum, row, step.z[j]) : row * step.z[j];
            }
            if (LOCAL_ID < RUNS * COILS) results[run][member][at] = sum;
        }
        BARRIER();
        store_results(results, samples, sample_count, min(stored + done, sample_count), first_coil + task.first_in_sweep, end_coil);
    }
}
