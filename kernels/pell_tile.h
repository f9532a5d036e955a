// A tile that lives in a work-group's registers, and the weights that are staged for it.
//
// A thread has one coil, CELLS_Y by CELLS_X cells and WIDTH_Z planes.
// Plane z is in slot z % WIDTH_Z, so that moving on to the next plane replaces just one slot.
//
// Samples come STAGE at a time. One thread writes each one's weights to a row of local memory: the
// z weights by slot, then each thread's x and y weights together, zero where the sample has no tap.
// With one thread along x, the x weights stay as they are and the kernel branches on the start.

#define BRANCH_ON_X (THREADS_X == 1)
#define TAPS_X (BRANCH_ON_X ? WIDTH_X : CELLS_X)
#define BRANCHES (CELLS_X - TAPS_X + 1)

// Neighbouring threads take neighbouring cells where one cell's coils do not fill a memory sector.
#define INTERLEAVED (LANES * REAL_BYTES < 16)
#define THREAD_STEP_X (INTERLEAVED ? 1 : CELLS_X)
#define CELL_STEP_X (INTERLEAVED ? THREADS_X : 1)

// The threads that serve one staged sample, each for some of its coils.
#define HELPERS (GROUP_SIZE / STAGE)

#define EACH_CELL(j, i) UNROLL for (int j = 0; j < CELLS_Y; j++) UNROLL for (int i = 0; i < CELLS_X; i++)

typedef cplx Plane[CELLS_Y][CELLS_X];

typedef struct {
    u32 id, lane, x, y;
    int room_x, room_y;  // From its first cell to the end of the tile or the grid.
} Thread;

// Threads that only fill up the group repeat another's arithmetic, and have no room.
FUNCTION Thread this_thread(Item item) {
    Thread thread;
    thread.id = (u32)LOCAL_ID % GROUP_SIZE;
    thread.lane = thread.id % LANES;
    thread.x = thread.id / LANES % THREADS_X;
    thread.y = thread.id / LANES / THREADS_X % THREADS_Y;
    thread.room_x = thread.id < LANES * THREADS_X * THREADS_Y ? item.room_x - (int)thread.x * THREAD_STEP_X : 0;
    thread.room_y = item.room_y - (int)thread.y * CELLS_Y;
    return thread;
}

FUNCTION i64 thread_offset(Thread thread) {
    return thread.y * CELLS_Y * STRIDE_Y + thread.x * THREAD_STEP_X * LANES + thread.lane;
}

FUNCTION i64 cell_offset(int j, int i) { return j * STRIDE_Y + i * CELL_STEP_X * LANES; }

FUNCTION bool on_grid(Thread thread, int j, int i) {
    return i * CELL_STEP_X < thread.room_x && (!HAS_Y || j < thread.room_y);
}

// Registers are chosen by testing a bit. An equality would tempt the compiler to index them by a
// variable, and so to keep them in memory.
FUNCTION u32 slot_bit(int plane) { return 1u << (u32)plane % WIDTH_Z; }
FUNCTION bool has_bit(u32 bits, int bit) { return (bits & 1u << bit) != 0; }

// Where the weight of a tile's cell is staged.
FUNCTION u32 in_runs(u32 cell, u32 run, u32 pitch) { return cell + cell / run * (pitch - run); }
FUNCTION u32 staged_y(u32 y) { return STAGED_Y + in_runs(y, CELLS_Y, PITCH_Y); }
FUNCTION u32 staged_x(u32 x) {
    if (BRANCH_ON_X || CELLS_X == 1) return STAGED_X + x;
    return STAGED_X + (INTERLEAVED ? x % THREADS_X * PITCH_X + x / THREADS_X : in_runs(x, CELLS_X, PITCH_X));
}

FUNCTION void stage_weights(LOCAL weight *row, Sample sample, GLOBAL const weight *rows, u32 count, bool adjoint) {
    weight taps[16];
    UNROLL for (int at = BRANCH_ON_X ? STAGED_Y : STAGED_X; at < STAGED_END; at++) row[at] = WEIGHT(0);
    if (HAS_Z) {
        taps_z(taps, sample, rows, count);
        int slot = (u32)plane_of(sample.place) % WIDTH_Z;
        UNROLL for (int tap = 0; tap < WIDTH_Z; tap++)
            row[slot + tap - (slot + tap >= WIDTH_Z ? WIDTH_Z : 0)] = adjoint ? adjoint_of(taps[tap]) : taps[tap];
    }
    taps_x(taps, sample, rows, count);
    UNROLL for (int tap = 0; tap < WIDTH_X; tap++) {
        u32 x = tap + (BRANCH_ON_X ? 0 : x_of(sample.place));
        row[staged_x(x)] = adjoint ? adjoint_of(taps[tap]) : taps[tap];
    }
    if (HAS_Y) {
        taps_y(taps, sample, rows, count);
        UNROLL for (int tap = 0; tap < WIDTH_Y; tap++) {
            u32 y = tap + y_of(sample.place);
            row[staged_y(y)] = adjoint ? adjoint_of(taps[tap]) : taps[tap];
        }
    }
}

// One thread's share of a staged row.
typedef struct {
    weight z[WIDTH_Z], y[CELLS_Y], x[TAPS_X];
} Weights;

FUNCTION Weights staged_weights(LOCAL const weight *row, Thread thread) {
    Weights w;
    UNROLL for (int slot = 0; slot < WIDTH_Z; slot++) w.z[slot] = HAS_Z ? row[slot] : WEIGHT(1);
    UNROLL for (int j = 0; j < CELLS_Y; j++) w.y[j] = HAS_Y ? row[STAGED_Y + thread.y * PITCH_Y + j] : WEIGHT(1);
    UNROLL for (int i = 0; i < TAPS_X; i++) w.x[i] = row[STAGED_X + thread.x * PITCH_X + i];
    return w;
}

FUNCTION bool takes_branch(u32 place, int start) { return BRANCHES == 1 || has_bit(1u << x_of(place), start); }
