// Bitonic sort of the lines along one axis, and quantiles of sorted lines.
//
// Level L merges runs into blocks of 2^L keys. Its first step compares each key with its mirror image
// in the block, so every comparison puts the lesser key first. A line can then be padded to 2^bits
// with the greatest key, which never moves and needs no memory.

typedef real_bits Key;
#define SIGN_BIT ((Key)1 << (8 * REAL_BYTES - 1))
#define GREATEST_KEY (~(Key)0)
#define NEGATIVE_NANS (((Key)1 << FRACTION_BITS) - 1)

// Keys are ordered as the numbers are. The subtraction wraps the negative NaNs round to the end.
FUNCTION Key key_of(real_bits bits) { return (bits & SIGN_BIT ? ~bits : bits | SIGN_BIT) - NEGATIVE_NANS; }
FUNCTION real_bits bits_of(Key key) {
    key += NEGATIVE_NANS;
    return key & SIGN_BIT ? key ^ SIGN_BIT : ~key;
}

typedef struct { u64 length, stride; } Line;

FUNCTION u64 offset_of(Line shape, u64 line, u64 position) {
    if (!STRIDED) return line * shape.length + position;
    return (line / shape.stride * shape.length + position) * shape.stride + line % shape.stride;
}

// The padded lines follow each other, and `index` counts through them.
#define SORT_PARAMETERS GLOBAL real_bits *x, u64 lines, Line shape, u32 bits
#define POSITION(index) ((index) & (((u64)1 << bits) - 1))
#define EXISTS(index) (POSITION(index) < shape.length && (index) >> bits < lines)
#define ELEMENT(index) x[offset_of(shape, (index) >> bits, POSITION(index))]
#define LOAD(index) (EXISTS(index) ? ELEMENT(index) : bits_of(GREATEST_KEY))
#define STORE(index, key) if (EXISTS(index)) ELEMENT(index) = bits_of(key)

// A thread holds the keys whose indices differ in HELD_BITS bits from `low` on, and takes the steps
// for those bits in registers. A step that was taken before changes nothing, so passes may overlap.
#define HELD (1 << HELD_BITS)
#define EACH_KEY UNROLL for (int key = 0; key < HELD; key++)

#if IN_TILE
typedef u32 Index;
// Spreads a warp's keys over all banks, whichever bits its threads differ in. It commutes with XOR.
FUNCTION Index banked(Index index) { return index ^ (index >> HELD_BITS & 31); }
#else
typedef u64 Index;
FUNCTION Index banked(Index index) { return index; }
#endif

// Where a thread's keys are. Mirror images differ in the bits below `low` too.
FUNCTION void find(Index *places, Index thread, int low, bool mirrors) {
    const Index below = ((Index)1 << low) - 1;
    places[0] = banked(thread >> low << (low + HELD_BITS) | (thread & below));
    UNROLL for (int bit = 0; bit < HELD_BITS; bit++) {
        const Index difference = banked((Index)1 << (low + bit) | (mirrors && bit == HELD_BITS - 1 ? below : 0));
        EACH_KEY if (key >> bit == 1) places[key] = places[key ^ 1 << bit] ^ difference;
    }
}

// Compares each key that lacks `bit` with the one whose index differs by `mask`.
FUNCTION void compare(Key *keys, int bit, int mask) {
    EACH_KEY if (!(key >> bit & 1)) {
        const Key lesser = min(keys[key], keys[key ^ mask]);
        keys[key ^ mask] = max(keys[key], keys[key ^ mask]);
        keys[key] = lesser;
    }
}

// `steps` must be a constant, or the keys leave their registers.
FUNCTION void merge(Key *keys, int steps, bool mirrors) {
    if (mirrors) compare(keys, steps - 1, (1 << steps) - 1);
    else compare(keys, steps - 1, 1 << (steps - 1));
    UNROLL for (int bit = HELD_BITS - 2; bit >= 0; bit--) if (bit < steps - 1) compare(keys, bit, 1 << bit);
}

#ifdef ENTRY_sort_tiles
// The levels up to `last_level` within each tile or, if it `finishes` a higher one, only the last steps.
KERNEL sort_tiles(SORT_PARAMETERS, u32 last_level, u32 finishes) {
    SHARED Key tile[GROUP_SIZE * HELD];
    const u64 start = (u64)GROUP_ID * GROUP_SIZE * HELD;
    const u32 thread = LOCAL_ID;
    const int first_level = finishes ? last_level : HELD_BITS + 1;
    // A tile of padding has nothing to do. PoCL drops the guards of the stores after an early return.
    if (!EXISTS(start)) last_level = 0;
    Key keys[HELD];
    Index places[HELD];
    EACH_KEY keys[key] = LOAD(start + key * GROUP_SIZE + thread);
    EACH_KEY tile[banked(key * GROUP_SIZE) ^ banked(thread)] = key_of(keys[key]);
    BARRIER();
    if (!finishes) {
        find(places, thread, 0, false);
        EACH_KEY keys[key] = tile[places[key]];
        UNROLL for (int level = 1; level <= HELD_BITS; level++) merge(keys, level, true);
        EACH_KEY tile[places[key]] = keys[key];
    }
    BARRIER();
    NO_UNROLL for (int level = first_level; level <= (int)last_level; level++) {
        NO_UNROLL for (int top = level; top > 0; top -= HELD_BITS) {
            const bool mirrors = !finishes && top == level;
            find(places, thread, max(top - HELD_BITS, 0), mirrors);
            EACH_KEY keys[key] = tile[places[key]];
            merge(keys, HELD_BITS, mirrors);
            EACH_KEY tile[places[key]] = keys[key];
            BARRIER();
        }
    }
    EACH_KEY STORE(start + key * GROUP_SIZE + thread, tile[banked(key * GROUP_SIZE) ^ banked(thread)]);
}
#endif

#ifdef ENTRY_sort_across_tiles
KERNEL sort_across_tiles(SORT_PARAMETERS, u32 low, u32 mirrors) {
    Key keys[HELD];
    Index places[HELD];
    find(places, GLOBAL_ID, low, mirrors);
    EACH_KEY keys[key] = LOAD(places[key]);
    EACH_KEY keys[key] = key_of(keys[key]);
    merge(keys, HELD_BITS, mirrors);
    EACH_KEY STORE(places[key], keys[key]);
}
#endif

#ifdef ENTRY_quantile
// `share` is the quantile's, times 2^64, so that its place among many numbers is exact without f64.
KERNEL quantile(GLOBAL real *RESTRICT y, GLOBAL const real *RESTRICT sorted, u64 lines, Line shape,
                u64 share, u32 from_end) {
    const u64 line = GLOBAL_ID;
    if (line >= lines) return;
    u64 numbers = 0;
    for (u64 most = shape.length; numbers < most;) {
        const u64 middle = (numbers + most) / 2;
        if (isnan(sorted[offset_of(shape, line, middle)])) most = middle;
        else numbers = middle + 1;
    }
    real result = AS_REAL(~(real_bits)0);
    if (numbers > 0) {
        // A fraction within the rounding of the share is none.
        const u64 last = numbers - 1, rounding = last << 11, rest = share * last;
        const u64 steps = MUL_HIGH(share, last) + (rest > ~rounding), place = from_end ? last - steps : steps;
        result = sorted[offset_of(shape, line, place)];
        const bool is_between = rest > rounding && rest <= ~rounding;
        const real next = is_between ? sorted[offset_of(shape, line, from_end ? place - 1 : place + 1)] : result;
        const real unit = REAL(5.421010862427522e-20);
        if (next != result) result = result * ((real)~rest * unit) + next * ((real)rest * unit);
    }
    y[line] = result;
}
#endif
