// A tile that lives in a work-group's registers, and the weights that are staged for it.
//
// A thread has one coil, CELLS_Y by CELLS_X cells THREADS_Y and THREADS_X apart, and WIDTH_Z planes.
// Plane z is in slot z % WIDTH_Z, so that moving on to the next plane replaces just one slot.
//
// Samples come STAGE at a time. One thread writes each one's weights to a row of local memory: the
// z weights by slot, then each thread's x and y weights together, zero where the sample has no tap.
// With one thread along x, the x weights stay as they are and the kernel branches on the start.

#define BRANCH_ON_X (THREADS_X == 1)
#define TAPS_X (BRANCH_ON_X ? WIDTH_X : CELLS_X)
#define BRANCHES (CELLS_X - TAPS_X + 1)
#define TILE_THREADS (LANES * THREADS_X * THREADS_Y)

#define EACH_CELL(j, i) UNROLL for (int j = 0; j < CELLS_Y; j++) UNROLL for (int i = 0; i < CELLS_X; i++)

typedef struct {
    int lane, x, y;
} Thread;

// Threads that only fill up the group lie beyond the tile in y, and repeat another's arithmetic.
FUNCTION Thread this_thread(void) {
    Thread thread = {LOCAL_ID % LANES, LOCAL_ID / LANES % THREADS_X, LOCAL_ID / LANES / THREADS_X % THREADS_Y};
    return thread;
}

FUNCTION i64 thread_offset(Thread thread) { return thread.y * STRIDE_Y + thread.x * LANES + thread.lane; }
FUNCTION i64 cell_offset(int j, int i) { return j * THREADS_Y * STRIDE_Y + i * THREADS_X * LANES; }

// How far a thread's cells may lie from its first one and still be on the grid.
typedef struct {
    int x, y;
} Room;

FUNCTION Room room_of(Thread thread, Item item) {
    Room room = {LOCAL_ID < TILE_THREADS ? item.room_x - thread.x : 0, item.room_y - thread.y};
    return room;
}

FUNCTION bool on_grid(Room room, int j, int i) { return i * THREADS_X < room.x && (!HAS_Y || j * THREADS_Y < room.y); }

// The plane that `slot` holds while the lowest one is `lowest`.
FUNCTION int plane_in(int slot, int lowest) {
    int plane = lowest - (u32)lowest % WIDTH_Z + slot;
    return plane < lowest ? plane + WIDTH_Z : plane;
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
        row[STAGED_X + x % THREADS_X * PITCH_X + x / THREADS_X] = adjoint ? adjoint_of(taps[tap]) : taps[tap];
    }
    if (HAS_Y) {
        taps_y(taps, sample, rows, count);
        UNROLL for (int tap = 0; tap < WIDTH_Y; tap++) {
            u32 y = tap + y_of(sample.place);
            row[STAGED_Y + y % THREADS_Y * PITCH_Y + y / THREADS_Y] = adjoint ? adjoint_of(taps[tap]) : taps[tap];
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

// Whether a sample with this place takes the branch that starts at cell `start`. An equality would
// tempt the compiler to index the registers by the place, and so to keep them in memory.
FUNCTION bool takes_branch(u32 place, int start) { return BRANCHES == 1 || ((1u << x_of(place)) >> start & 1); }
