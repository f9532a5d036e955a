// Splits a point into a start cell and an offset along each axis. Integer arithmetic does so exactly
// for every finite coordinate, and needs no f64.

enum { SINGLE_POINTS, DOUBLE_POINTS, START_CELLS };

// The size of a coordinate is mantissa * 2^exponent.
typedef struct {
    u64 mantissa;
    int exponent;
    bool is_negative, is_finite;
} Coordinate;

FUNCTION Coordinate decode(u64 bits, int exponent_bits, int fraction_bits) {
    int all_ones = (1 << exponent_bits) - 1, biased = (int)(bits >> fraction_bits) & all_ones;
    u64 hidden = (u64)1 << fraction_bits;
    Coordinate k;
    k.mantissa = (bits & (hidden - 1)) | (biased ? hidden : 0);
    k.exponent = max(biased, 1) - all_ones / 2 - fraction_bits;
    k.is_negative = bits >> (exponent_bits + fraction_bits);
    k.is_finite = biased != all_ones;
    return k;
}

// Along an untransformed axis a coordinate is an index. Any other gives a number past the grid.
FUNCTION u64 as_index(Coordinate k) {
    u64 none = ~(u64)0;
    if (k.mantissa == 0) return 0;
    if (k.is_negative || k.exponent > 8 || k.exponent < -63) return none;
    if (k.exponent >= 0) return k.mantissa << k.exponent;
    u64 whole = k.mantissa >> -k.exponent;
    return whole << -k.exponent == k.mantissa ? whole : none;
}

FUNCTION u64 straddling_word(u64 first, u64 second, u32 skipped) {
    return first << skipped | second >> 1 >> (63 - skipped);
}

// The start cell. The sample lies (width - 1 + offset) / 2 cells after it.
FUNCTION u32 split(Coordinate k, GLOBAL const Axis *axis, real *offset) {
    // Higher bits of the factor only add whole turns, and lower ones less than 2^-75.
    u32 first_bit = 64 * WHOLE_TURN_WORDS + k.exponent;
    GLOBAL const u64 *words = axis->turns + first_bit / 64;
    u64 factor_high = straddling_word(words[0], words[1], first_bit % 64);
    u64 factor_low = straddling_word(words[1], words[2], first_bit % 64);
    u64 low = k.mantissa * factor_low, high = k.mantissa * factor_high + MUL_HIGH(k.mantissa, factor_low);
    if (k.is_negative) {
        low = -low;
        high = ~high + (low == 0);
    }

    // An odd window starts from the nearest cell, and an even one from the cell below.
    u64 cells = axis->cells, half_cell = (u64)1 << 63;
    u64 addend = MUL_HIGH(low, cells) + (axis->width % 2 ? half_cell : 0), fraction = high * cells + addend;
    int start = (int)MUL_HIGH(high, cells) + (fraction < addend) - (int)(axis->width - 1) / 2;
    *offset = (real)(i64)(fraction ^ half_cell) / (real)half_cell;
    while (start < 0) start += (int)cells;
    return start == (int)cells ? 0 : start;
}

// Samples are sorted by `key`: their box, and then their band of planes within it.
typedef struct {
    u32 key, place;
    u32 cell;  // The start's offset in the grid, if that fits.
    real offsets[3];
    bool is_valid;
} Located;

#define POINT_PARAMETERS \
    GLOBAL const Axis *RESTRICT axes, GLOBAL const u32 *RESTRICT points, u32 format, u32 sample_count

FUNCTION Located locate(GLOBAL const Axis *axes, GLOBAL const u32 *points, u32 format, u32 sample) {
    Located located = {0, 0, 0, {0, 0, 0}, true};
    u32 box = 0;
    UNROLL for (int along = Z; along <= X; along++) {
        GLOBAL const Axis *axis = axes + along;
        if (axis->column == MISSING) continue;
        u64 at = (u64)sample * (axes[X].column + 1) + axis->column;
        Coordinate k = format == DOUBLE_POINTS ? decode(((GLOBAL const u64 *)points)[at], 11, 52) : decode(points[at], 8, 23);
        u64 start = format == START_CELLS ? points[at]
                    : axis->is_transformed ? split(k, axis, located.offsets + along)
                                           : as_index(k);
        located.is_valid &= start < axis->cells && (k.is_finite || format == START_CELLS);
        box = box * axis->boxes + (u32)start / axis->step;
        located.cell += (u32)start * (u32)axis->stride;
        located.place |= (u32)start % axis->step << 8 * (X - along);
    }
    located.key = box * axes[Z].step + (located.place >> 16 & -axes[Z].band);
    return located;
}
