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
    if (shape.stride == 1) return line * shape.length + position;
    return (line / shape.stride * shape.length + position) * shape.stride + line % shape.stride;
}

// The padded lines follow each other, and `index` counts through them.
#define SORT_PARAMETERS GLOBAL real_bits *x, u64 lines, Line shape, u32 bits
#define POSITION(index) ((index) & (((u64)1 << bits) - 1))
#define EXISTS(index) (POSITION(index) < shape.length && (index) >> bits < lines)
#define ELEMENT(index) x[offset_of(shape, (index) >> bits, POSITION(index))]
#define LOAD(index) (EXISTS(index) ? key_of(ELEMENT(index)) : GREATEST_KEY)
#define STORE(index, key) if (EXISTS(index)) ELEMENT(index) = bits_of(key)

// A thread holds the keys whose indices differ in HELD_BITS bits from `low` on, and takes the steps
// for those bits in registers.
#define HELD (1 << HELD_BITS)
#define EACH_KEY UNROLL for (int key = 0; key < HELD; key++)

#ifdef ENTRY_sort_tiles
typedef u32 Index;
#else
typedef u64 Index;
#endif

FUNCTION Index bits_below(int low) { return ((Index)1 << low) - 1; }

FUNCTION Index first_index(Index thread, int low) {
    return thread >> low << (low + HELD_BITS) | (thread & bits_below(low));
}

// The bits in which a key's index differs from the first. Mirror images differ in the lower ones too.
FUNCTION Index difference(int key, int low, bool mirrors) {
    return (Index)key << low | (mirrors && key >= HELD / 2 ? bits_below(low) : 0);
}

FUNCTION void order(Key *keys, int first, int second) {
    const Key lesser = min(keys[first], keys[second]);
    keys[second] = max(keys[first], keys[second]);
    keys[first] = lesser;
}

FUNCTION void merge(Key *keys, int steps, bool mirrors) {
    UNROLL for (int bit = HELD_BITS - 1; bit >= 0; bit--) {
        if (mirrors && bit == steps - 1) {
            EACH_KEY if (!(key >> bit & 1)) order(keys, key, key ^ ((2 << bit) - 1));
        } else if (bit < steps) {
            EACH_KEY if (!(key >> bit & 1)) order(keys, key, key | 1 << bit);
        }
    }
}

#ifdef ENTRY_sort_tiles
// Spreads a warp's keys over all banks, whichever bits its threads differ in.
FUNCTION u32 banked(u32 index) { return index ^ (index >> HELD_BITS & 31); }

// Whole levels within each tile or, without `mirrors`, the last `first_level` steps of a higher one.
KERNEL sort_tiles(SORT_PARAMETERS, u32 first_level, u32 last_level, u32 mirrors) {
    SHARED Key tile[GROUP_SIZE * HELD];
    const u64 start = (u64)GROUP_ID * GROUP_SIZE * HELD;
    const u32 thread = LOCAL_ID;
    // A tile of padding has nothing to do. PoCL drops the guards of the stores after an early return.
    if (!EXISTS(start)) last_level = 0;
    Key keys[HELD];
    EACH_KEY keys[key] = LOAD(start + key * GROUP_SIZE + thread);
    EACH_KEY tile[banked(key * GROUP_SIZE + thread)] = keys[key];
    BARRIER();
    for (int level = first_level; level <= last_level; level++) {
        for (int top = level; top > 0; top -= HELD_BITS) {
            const int low = max(top - HELD_BITS, 0);
            const bool is_first = mirrors && top == level;
            const u32 first = banked(first_index(thread, low));
            EACH_KEY keys[key] = tile[first ^ banked(difference(key, low, is_first))];
            merge(keys, top - low, is_first);
            EACH_KEY tile[first ^ banked(difference(key, low, is_first))] = keys[key];
            BARRIER();
        }
    }
    EACH_KEY STORE(start + key * GROUP_SIZE + thread, tile[banked(key * GROUP_SIZE + thread)]);
}
#endif

#ifdef ENTRY_sort_across_tiles
KERNEL sort_across_tiles(SORT_PARAMETERS, u32 low, u32 mirrors) {
    const u64 thread = GLOBAL_ID, first = first_index(thread, low);
    Key keys[HELD];
    EACH_KEY keys[key] = LOAD(first ^ difference(key, low, mirrors));
    merge(keys, HELD_BITS, mirrors);
    EACH_KEY STORE(first ^ difference(key, low, mirrors), keys[key]);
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
