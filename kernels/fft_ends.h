// The two ends of a pass: how the points of a butterfly come from global memory, and return to it.
//
// The whole transform has WHOLE_LENGTH points, of which a pass may see a share at a time. Point p
// has the slot (p + SHIFT) % WHOLE_LENGTH. A slot from PERIOD on is not in memory: it reads as zero
// and is not written. Any other is at the elements slot, slot + PERIOD and so on below COUNT: a
// load adds them up and a store writes them all. Either multiplies by the slot's entry in a table.
//
// A butterfly has the points first + i * SPAN. Where SHIFT, PERIOD or COUNT matter, `first` is below
// SPAN, which settles nearly every test below at compile time.

// The slot of point first + offset, less `first`.
FUNCTION i64 slot_offset(INDEX first, i64 offset, i64 span, i64 shift) {
    const i64 shifted = offset + shift, room = WHOLE_LENGTH - shifted;
    const bool wraps = room <= 0 || (room < span && first >= (INDEX)room);
    return wraps ? shifted - WHOLE_LENGTH : shifted;
}

// Whether first + offset < limit.
FUNCTION bool is_below(INDEX first, i64 offset, i64 span, i64 limit) {
    return offset + span <= limit || (offset < limit && first < (INDEX)(limit - offset));
}

FUNCTION cplx times_none(cplx value, GLOBAL const real *table, i64 slot) { return value; }
FUNCTION cplx times_real(cplx value, GLOBAL const real *table, i64 slot) {
    return value * table[slot];
}
FUNCTION cplx times_complex(cplx value, GLOBAL const real *table, i64 slot) {
    return cmul(value, ((GLOBAL const cplx *)table)[slot]);
}

// Between two conjugations, a transform and its tables act as their own conjugates.
FUNCTION cplx oriented(cplx value) { return CONJUGATE ? conjugate(value) : value; }

FUNCTION void load(cplx *v, GLOBAL const cplx *line, INDEX first, GLOBAL const real *table, u32 reach) {
    line += (u64)first * FROM_STEP;
    // No load waits for another: all are issued before any is used.
    UNROLL for (int i = 0; i < FROM_RADIX; i++) {
        const i64 slot = slot_offset(first, i * (i64)FROM_SPAN, FROM_SPAN, FROM_SHIFT);
        if (FROM_SKIPS_CORNERS && !is_in_reach(first + slot, FROM_PERIOD, reach)) continue;
        if (is_below(first, slot, FROM_SPAN, FROM_PERIOD)) v[i] = line[slot * FROM_STEP];
    }
    UNROLL for (int i = 0; i < FROM_RADIX; i++) {
        const i64 slot = slot_offset(first, i * (i64)FROM_SPAN, FROM_SPAN, FROM_SHIFT);
        if (!is_below(first, slot, FROM_SPAN, FROM_PERIOD)) continue;
#if FROM_COUNT > FROM_PERIOD
        for (i64 ghost = slot + FROM_PERIOD; ghost < FROM_COUNT; ghost += FROM_PERIOD) {
            if (FROM_SKIPS_CORNERS && !is_in_reach(first + slot, FROM_PERIOD, reach)) break;
            if (is_below(first, ghost, FROM_SPAN, FROM_COUNT)) v[i] = v[i] + line[ghost * FROM_STEP];
        }
#endif
        v[i] = FROM_TIMES(oriented(v[i]) * FROM_SCALE, table, first + slot);
    }
}

FUNCTION void store(cplx *v, GLOBAL cplx *line, INDEX first, GLOBAL const real *table, u32 reach) {
    line += (u64)first * TO_STEP;
    UNROLL for (int i = 0; i < TO_RADIX; i++) {
        const i64 slot = slot_offset(first, i * (i64)TO_SPAN, TO_SPAN, TO_SHIFT);
        if (!is_below(first, slot, TO_SPAN, TO_PERIOD)) continue;
        if (TO_SKIPS_CORNERS && !is_in_reach(first + slot, TO_PERIOD, reach)) continue;
        const cplx value = oriented(TO_TIMES(v[i] * TO_SCALE, table, first + slot));
        line[slot * TO_STEP] = value;
#if TO_COUNT > TO_PERIOD
        for (i64 ghost = slot + TO_PERIOD; ghost < TO_COUNT; ghost += TO_PERIOD) {
            if (is_below(first, ghost, TO_SPAN, TO_COUNT)) line[ghost * TO_STEP] = value;
        }
#endif
    }
}
