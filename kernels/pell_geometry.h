// How a plan cuts its grid into boxes. It is data, not constants, so all plans share their sorting kernels.

typedef struct {
    // The turns in one unit of a coordinate, in fixed point: TURN_WORDS words, the highest first,
    // of which WHOLE_TURN_WORDS are before the point.
    u64 turns[TURN_WORDS];
    i64 stride;
    u32 cells, width;
    u32 step, boxes;  // The cells in a box, and the boxes along the axis.
    u32 column;       // Of the points, or MISSING.
    u32 is_transformed;
    u32 band;         // Along z, the planes whose samples have the same key.
} Axis;

enum { Z, Y, X };
#define MISSING 3

// What the host learns about the samples.
typedef struct {
    u32 has_bad_point, item_count, crowd_count, fullest_box;
    // Of the samples that were probed, those that have the next one in their box, and within one cell.
    u32 neighbours, short_steps;
    u32 listed_runs;
    u32 taken_slots[MAX_BUCKETS];
} Summary;

// How many of the ascending `values` are at most `value`.
FUNCTION u32 count_at_most(GLOBAL const u32 *values, u32 length, u32 value) {
    u32 low = 0, high = length;
    while (low < high) {
        u32 middle = low + (high - low) / 2;
        if (values[middle] <= value) low = middle + 1;
        else high = middle;
    }
    return low;
}
