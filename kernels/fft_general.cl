// One pass of the pruned FFT for any smooth length. It reads its sizes from memory, where fft.cl has constants.
//
// A work-group holds 2^line_bits lines in local memory and transforms them in place, by decimation in frequency.
// That leaves output k of a line at `places[k]`.

// How points map to memory, by the rule of fft_ends.h.
typedef struct {
    u32 is_images, has_table;
    u32 group_stride, strides[3], step;
    u32 count, period, shift;
} End;

// `length` roots of unity follow this, and then as many places.
typedef struct {
    u32 length, is_conjugate, lanes;
    u32 lines[3];  // The shape of one group's array of lines.
    u32 line_bits, pitch, tiles, stage_count, radices[MAX_STAGES];
    End from, to;
} Pass;

// What a thread reads or writes: every so many points of one line.
typedef struct {
    u32 line, first_point;
    bool exists;
    u64 start;
} Access;

// Neighbouring threads take neighbouring elements.
FUNCTION Access access_of(GLOBAL const Pass *pass, End end, u64 first_coil, u64 coils) {
    const u32 id = LOCAL_ID, bits = pass->line_bits, per_line = GROUP_SIZE >> bits;
    Access access;
    access.line = end.step == 1 ? id / per_line : id & ((1 << bits) - 1);
    access.first_point = end.step == 1 ? id % per_line : id >> bits;
    const u32 group = GROUP_ID / pass->tiles, line = (GROUP_ID % pass->tiles << bits) + access.line;
    const u32 inner = line % pass->lines[2], middle = line / pass->lines[2] % pass->lines[1];
    const u32 outer = line / pass->lines[2] / pass->lines[1];
    // The lanes of the images are their last axis of lines.
    access.exists = outer < pass->lines[0] && (!end.is_images || group * pass->lanes + inner < coils);
    access.start = (end.is_images ? first_coil * end.strides[2] : 0) + (u64)group * end.group_stride
                  + outer * end.strides[0] + middle * end.strides[1] + inner * end.strides[2];
    return access;
}

FUNCTION u32 slot_of(u32 point, End end, u32 length) { return point + end.shift - (point + end.shift < length ? 0 : length); }

// Each butterfly has its points `span` apart. The earlier stages' radices multiply to `done`.
#define STAGE(radix)                                                                              \
    case radix:                                                                                   \
        for (u32 butterfly = LOCAL_ID >> bits; butterfly < done * span; butterfly += per_line) { \
            const u32 within = butterfly % span;                                                  \
            LOCAL cplx *points = own + (butterfly - within) * radix + within;                     \
            cplx v[radix];                                                                        \
            UNROLL for (int i = 0; i < radix; i++) v[i] = points[i * span];                       \
            butterfly_##radix(v);                                                                 \
            UNROLL for (int i = 0; i < radix; i++) points[i * span] = i ? cmul(v[i], roots[i * within * done]) : v[i]; \
        }                                                                                         \
        break;

KERNEL fft_general(GLOBAL const cplx *from, GLOBAL cplx *to, u64 first_coil, u64 coils,
                   GLOBAL const Pass *RESTRICT pass, GLOBAL const real *RESTRICT from_table,
                   GLOBAL const real *RESTRICT to_table, GLOBAL const u32 *unused_reaches) {
    WORKSPACE(cplx, tile);
    const u32 length = pass->length, bits = pass->line_bits, per_line = GROUP_SIZE >> bits;
    GLOBAL const cplx *roots = (GLOBAL const cplx *)(pass + 1);
    GLOBAL const u32 *places = (GLOBAL const u32 *)(roots + length);
    const real sign = pass->is_conjugate ? -1 : 1;

    End end = pass->from;
    Access access = access_of(pass, end, first_coil, coils);
    from += access.start;
    // A thread asks for several points before it uses any.
    for (u32 first = access.first_point; first < length; first += LOADS * per_line) {
        cplx values[LOADS];
        real factors[LOADS];
        UNROLL for (int i = 0; i < LOADS; i++) {
            const u32 point = first + i * per_line, slot = slot_of(point, end, length);
            const bool is_stored = access.exists && point < length && slot < end.period;
            values[i] = is_stored ? from[slot * end.step] : CPLX_ZERO;
            factors[i] = is_stored && end.has_table ? from_table[slot] : 1;
        }
        UNROLL for (int i = 0; i < LOADS; i++) {
            const u32 point = first + i * per_line, slot = slot_of(point, end, length);
            if (point >= length) continue;
            NO_UNROLL for (u32 ghost = slot + end.period; access.exists && slot < end.period && ghost < end.count; ghost += end.period)
                values[i] = values[i] + from[ghost * end.step];
            tile[access.line * pass->pitch + point] = make_cplx(values[i].x, values[i].y * sign) * factors[i];
        }
    }
    BARRIER();

    LOCAL cplx *own = tile + (LOCAL_ID & ((1 << bits) - 1)) * pass->pitch;
    for (u32 stage = 0, done = 1; stage < pass->stage_count; done *= pass->radices[stage++]) {
        const u32 span = length / done / pass->radices[stage];
        switch (pass->radices[stage]) { EACH_RADIX(STAGE) }
        BARRIER();
    }

    end = pass->to;
    access = access_of(pass, end, first_coil, coils);
    // The lanes past the last coil hold zeros, which a grid gets too.
    to += access.start;
    UNROLL_BY(4) for (u32 point = access.first_point; point < length; point += per_line) {
        const u32 slot = slot_of(point, end, length);
        if (!access.exists || slot >= end.period) continue;
        const cplx value = tile[access.line * pass->pitch + places[point]] * (end.has_table ? to_table[slot] : 1);
        NO_UNROLL for (u32 element = slot; element < end.count; element += end.period)
            to[element * end.step] = make_cplx(value.x, value.y * sign);
    }
}
