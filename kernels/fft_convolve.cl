// One pass of a convolution: a pass of the pruned FFT, with products fused in.
//
// FILTERS: the transform ends on the spectrum. With ROUND_TRIP, the inverse follows at once.
// MAPS: there is one image, which each coil sees through its map. The pass that writes it adds up
// the LANES coils of its group; its work-groups then hold whole sets of lanes.
// HALF: the spectrum and the maps are stored in half precision, each over its scale.

#if HALF
typedef f16 Gain;
typedef f16_pair Map;
FUNCTION real gain_at(GLOBAL const Gain *gain, real scale) { return load_half(gain) * scale; }
FUNCTION cplx map_at(GLOBAL const Map *map, real scale) { return load_half_pair(map) * scale; }
#else
typedef real Gain;
typedef cplx Map;
FUNCTION real gain_at(GLOBAL const Gain *gain, real scale) { return *gain; }
FUNCTION cplx map_at(GLOBAL const Map *map, real scale) { return *map; }
#endif

#define IS_LINE(line) (LINE_COUNT % LINES == 0 || (line) < LINE_COUNT)
#define IS_COIL(line) (coil_group * LANES + LANE(line) < coils)
#define LANE_0(line) ((line) - LANE(line))
#define ADDS_LANES (MAPS && TO_IMAGES && LANES > 1)

// The spectrum of a line is contiguous, and serves all lanes, and all pixels along an axis that is not transformed.
FUNCTION GLOBAL const Gain *spectrum_of(GLOBAL const Gain *spectrum, INDEX line) {
    return spectrum + COLUMN(line) / LINES_PER_COLUMN * WHOLE_LENGTH + TO_ORIGIN(line);
}

FUNCTION void filter(cplx *v, Stage stage, Task task, GLOBAL const Gain *spectrum, real scale) {
    spectrum += (INDEX)task.butterfly * TO_SPACING;
    EACH_POINT(stage) v[i] = v[i] * gain_at(spectrum + i * (i64)(LENGTH / stage.radix) * TO_SPACING, scale);
}

// The outputs of a last butterfly are the inputs of a first one of the same radix, so no point
// changes hands. The way back is a forward transform between two conjugations.
#define TURN(now)                                                                   \
    EACH_ROUND {                                                                    \
        const Task task = task_of(STAGE_##now, round);                              \
        const INDEX line = first_line + task.line;                                  \
        if (!task.exists || !IS_LINE(line)) continue;                               \
        cplx *points = v + round * STAGE_##now.radix;                               \
        butterfly_##now(points);                                                    \
        filter(points, STAGE_##now, task, spectrum_of(spectrum, line), gain_scale); \
        EACH_POINT(STAGE_##now) points[i] = conjugate(points[i]);                   \
    }                                                                               \
    if (STAGE_##now.done > 1) BARRIER();

// Along a line of pixels, as `load` reads it.
FUNCTION void load_map(cplx *v, GLOBAL const Map *map, INDEX first, real scale) {
    map += (u64)first * FROM_STEP;
    UNROLL for (int i = 0; i < FROM_RADIX; i++) {
        const i64 offset = i * (i64)FROM_SPAN;
        if (is_below(first, offset, FROM_SPAN, FROM_PERIOD)) v[i] = map_at(map + offset * FROM_STEP, scale);
    }
}

// The points are still conjugated, so this multiplies the result by the map's conjugate.
FUNCTION void times_map(cplx *v, GLOBAL const Map *map, INDEX first, real scale) {
    UNROLL for (int i = 0; i < TO_RADIX; i++) {
        const i64 offset = i * (i64)TO_SPAN;
        if (is_below(first, offset, TO_SPAN, TO_PERIOD)) v[i] = cmul(v[i], map_at(map + (first + offset) * TO_STEP, scale));
    }
}

#if ADDS_LANES
// Adds up the first KEPT points of each line over the lanes, in their order. Those past the last
// coil hold zeros.
FUNCTION void store_sums(cplx *v, LOCAL cplx *terms, GLOBAL cplx *image, INDEX first_line) {
    BARRIER();
    EACH_ROUND {
        const Task task = task_of(LAST_STAGE, round);
        if (!task.exists) continue;
        UNROLL for (int i = 0; i < TO_RADIX; i++) {
            const int span = LENGTH / TO_RADIX;
            if (!is_below(task.butterfly, i * span, span, KEPT)) continue;
            terms[task.line * KEPT_PITCH + task.butterfly + i * span] = v[round * TO_RADIX + i];
        }
    }
    BARRIER();
    for (u32 id = LOCAL_ID; id < LINES / LANES * KEPT; id += GROUP_SIZE) {
        const u32 in_tile = id / KEPT * LANES, point = id % KEPT;
        const INDEX line = first_line + in_tile, pixel = TO_ORIGIN(line) + (INDEX)point * TO_SPACING;
        if (!IS_LINE(line) || pixel >= TO_PERIOD) continue;
        cplx sum = CPLX_ZERO;
        UNROLL for (int lane = 0; lane < LANES; lane++) {
            sum = sum + terms[(in_tile + lane) * KEPT_PITCH + point];
        }
        image[TO_OFFSET(line) + (u64)pixel * TO_STEP] = conjugate(sum);
    }
}
#endif

// A launch takes some frames, each with `groups` groups of coils and a spectrum of its own. The others are the
// numbers of its first spectrum, and of the first images that it reads and writes.
typedef struct { u32 groups, spectrum, input, output; } Frames;

KERNEL fft_convolve(GLOBAL const cplx *from, GLOBAL cplx *to, u64 first_coil, u64 coils,
                    GLOBAL const cplx *RESTRICT twiddles, GLOBAL const Gain *RESTRICT spectrum,
                    GLOBAL const Map *RESTRICT maps, real map_scale, real gain_scale, Frames frames) {
#if WORKSPACE_BYTES
    WORKSPACE(word, tile);
#endif
    const u64 group = GROUP_ID / TILES, frame = (u32)group / frames.groups, coil_group = (u32)group % frames.groups;
    spectrum += (frames.spectrum + frame) * CELLS;
    if (FROM_IMAGES) from += (frames.input + frame) * FRAME;
    if (TO_IMAGES) to += (frames.output + (MAPS ? group : frame)) * FRAME;
    const INDEX first_line = (INDEX)(GROUP_ID % TILES) * LINES;
    cplx v[HELD];
    UNROLL for (int i = 0; i < HELD; i++) v[i] = CPLX_ZERO;

    EACH_ROUND {
        const Task task = task_of(STAGE_0, round);
        const INDEX line = first_line + task.line;
        if (!task.exists || !IS_LINE(line) || (FROM_IMAGES && !IS_COIL(line))) continue;
        const INDEX first = FROM_ORIGIN(line) + (INDEX)task.butterfly * FROM_SPACING;
        const u64 start = FROM_START(first_coil, (FROM_IMAGES ? coil_group : group)) + FROM_OFFSET(line);
        cplx *points = v + round * FROM_RADIX;
#if MAPS && FROM_IMAGES
        cplx pixels[FROM_RADIX];
        EACH_POINT(STAGE_0) pixels[i] = CPLX_ZERO;
        load_map(points, maps + start, first, map_scale);
        load(pixels, from + FROM_OFFSET(LANE_0(line)), first, 0, 0);
        EACH_POINT(STAGE_0) points[i] = cmul(points[i], pixels[i]);
#else
        load(points, from + start, first, 0, 0);
#endif
        // What is read after the first barrier would otherwise come from memory, with all waiting.
        for (u32 point = task.butterfly * 32; ROUND_TRIP && point < LENGTH;
             point += LENGTH / FROM_RADIX * 32) {
            PREFETCH(spectrum_of(spectrum, line) + point);
        }
    }

    EARLY_STAGES

    EACH_ROUND {
        const Task task = task_of(LAST_STAGE, round);
        const INDEX line = first_line + task.line;
        if (!task.exists || !IS_LINE(line) || (TO_IMAGES && !IS_COIL(line))) continue;
        const INDEX first = TO_ORIGIN(line) + (INDEX)task.butterfly * TO_SPACING;
        u64 start = TO_START(first_coil, (TO_IMAGES ? coil_group : group)) + TO_OFFSET(line);
        cplx *points = v + round * TO_RADIX;
        LAST_BUTTERFLY(points);
#ifdef ROOT_BITS
        twiddle_for_next_pass(points, BLOCK(line), task.butterfly, twiddles);
#endif
        if (FILTERS && !ROUND_TRIP) filter(points, LAST_STAGE, task, spectrum_of(spectrum, line), gain_scale);
        if (MAPS && TO_IMAGES) {
            times_map(points, maps + start, first, map_scale);
            start = TO_OFFSET(line);
        }
        if (ADDS_LANES) continue;
        if (ROUND_TRIP) EACH_POINT(LAST_STAGE) points[i] = conjugate(points[i]);
        store(points, to + start, first, 0, 0);
    }
#if ADDS_LANES
    store_sums(v, (LOCAL cplx *)tile, to, first_line);
#endif
}
