// The stages of a Stockham FFT of LENGTH points on LINES lines at once. Points stay in registers,
// and change hands through local memory between stages.
//
// After stages whose radices multiply to `done`, point `block * done + k` of a line is term `block`
// of the shorter transform that yields the outputs k, k + done, k + 2 done and so on.
//
// Loops run to a macro and skip their excess, so that they unroll before inlining as well as after.

typedef struct {
    int radix;
    int done;
    int adjacent;  // How many neighbouring threads take neighbouring lines.
    int twiddles;  // Where the stage's table starts.
} Stage;

FUNCTION Stage make_stage(int radix, int done, int adjacent, int twiddles) {
    Stage stage = {radix, done, adjacent, twiddles};
    return stage;
}

// One butterfly. In each round a thread has at most one, on v[round * radix] and what follows.
typedef struct {
    bool exists;
    u32 line;
    u32 butterfly;
} Task;

FUNCTION Task task_of(Stage stage, int round) {
    const u32 per_line = LENGTH / stage.radix, adjacent = stage.adjacent;
    const u32 first = round * GROUP_SIZE, id = first + LOCAL_ID, count = LINES * per_line;
    Task task;
    task.exists = first < count && (first + GROUP_SIZE <= count || id < count);
    task.line = id % adjacent + (adjacent < LINES ? id / (adjacent * per_line) * adjacent : 0);
    task.butterfly = adjacent < LINES ? id / adjacent % per_line : id / adjacent;
    return task;
}

#define EACH_ROUND UNROLL for (int round = 0; round < MAX_ROUNDS; round++)
#define EACH_POINT(stage) UNROLL for (int i = 0; i < MAX_RADIX; i++) if (i < (stage).radix)

FUNCTION void twiddle(cplx *v, Stage stage, Task task, GLOBAL const cplx *twiddles) {
    const int blocks = LENGTH / (stage.done * stage.radix);
    twiddles += stage.twiddles + task.butterfly / stage.done;
    EACH_POINT(stage) if (i > 0) v[i] = cmul(v[i], twiddles[(i - 1) * blocks]);
}

// With two PARTS, real and imaginary parts take turns in a tile of half the size.
#if PARTS == 1
typedef cplx word;
FUNCTION word part_of(cplx value, int part) { return value; }
FUNCTION cplx with_part(cplx value, int part, word new_part) { return new_part; }
#else
typedef real word;
FUNCTION word part_of(cplx value, int part) { return part ? value.y : value.x; }
FUNCTION cplx with_part(cplx value, int part, word new_part) {
    return part ? make_cplx(value.x, new_part) : make_cplx(new_part, value.y);
}
#endif

// Hands the outputs of `from` to the butterflies of `to`. The pitches say where a point lies.
FUNCTION void exchange(cplx *v, LOCAL word *tile, Stage from, Stage to, int line_pitch,
                       int block_pitch, int point_pitch) {
    UNROLL for (int part = 0; part < PARTS; part++) {
        if (part > 0 || from.done > 1) BARRIER();
        EACH_ROUND {
            const Task task = task_of(from, round);
            if (!task.exists) continue;
            const int at = task.line * line_pitch + task.butterfly / from.done * block_pitch +
                           task.butterfly % from.done * point_pitch;
            EACH_POINT(from) {
                tile[at + i * from.done * point_pitch] = part_of(v[round * from.radix + i], part);
            }
        }
        BARRIER();
        // Idle threads would otherwise keep their old points in registers.
        UNROLL for (int i = 0; i < HELD; i++) v[i] = with_part(v[i], part, part_of(CPLX_ZERO, 0));
        EACH_ROUND {
            const Task task = task_of(to, round);
            if (!task.exists) continue;
            const int at = task.line * line_pitch + task.butterfly / to.done * block_pitch +
                           task.butterfly % to.done * point_pitch;
            const int step = LENGTH / (to.done * to.radix) * block_pitch;
            EACH_POINT(to) {
                cplx *point = v + round * to.radix + i;
                *point = with_part(*point, part, tile[at + i * step]);
            }
        }
    }
}
