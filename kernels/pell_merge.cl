// What completes the grid after spreading. A work-group takes one plane of one crowded tile.

// The plane, and the items that were spread onto it.
typedef struct {
    u32 first_item, item_count, plane;
} Merge;

// The grid's sizes are arguments, so that all plans share these kernels.
#define MERGE_PARAMETERS                                                                                  \
    GLOBAL const Item *RESTRICT items, GLOBAL const Merge *RESTRICT merges, u32 first_merge, u32 merge_count, \
    u32 lanes, u64 stride_y, u64 stride_z, u64 group_stride

// Counts through a plane of `item`, and gives each element's offset from the item's origin.
#define EACH_ELEMENT(element) for (u32 element = LOCAL_ID; element < item.room_y * item.room_x * lanes; element += GROUP_SIZE)
#define OFFSET_OF(element) \
    (merge.plane * stride_z + element / (item.room_x * lanes) * stride_y + element % (item.room_x * lanes))

#ifdef ENTRY_add_residue
// Tiles overlap, but only the first to come finds a cell's residue, and leaves zero for next time.
KERNEL add_residue(MERGE_PARAMETERS, GLOBAL cplx *grid, GLOBAL cplx *residue) {
    Merge merge = merges[first_merge + GROUP_ID % merge_count];
    Item item = items[merge.first_item];
    u64 origin = GROUP_ID / merge_count * group_stride + item.origin;
    EACH_ELEMENT(element) {
        u64 at = origin + OFFSET_OF(element);
        cplx lost = take(residue + at);
        plain_add_if(lost.x != 0 || lost.y != 0, grid + at, lost);
    }
}
#endif

#ifdef ENTRY_add_partial_tiles
#define PIECES_IN_FLIGHT 8

// A compensated sum in a fixed order. The tiles of one launch do not overlap.
KERNEL add_partial_tiles(MERGE_PARAMETERS, GLOBAL cplx *RESTRICT grid, GLOBAL const cplx *RESTRICT partial,
                         GLOBAL const cplx *RESTRICT partial_residue, u64 partial_stride) {
    Merge merge = merges[first_merge + GROUP_ID % merge_count];
    Item item = items[merge.first_item];
    u32 group = GROUP_ID / merge_count;
    EACH_ELEMENT(element) {
        u64 offset = OFFSET_OF(element);
        GLOBAL cplx *cell = grid + group * group_stride + item.origin + offset;
        cplx sum = *cell, lost = CPLX_ZERO;
        // Loads go out a few pieces at a time, since the centre of k-space has hundreds.
        for (u32 first = 0; first < merge.item_count; first += PIECES_IN_FLIGHT) {
            cplx terms[PIECES_IN_FLIGHT];
            UNROLL for (int k = 0; k < PIECES_IN_FLIGHT; k++) {
                u32 piece = min(first + k, merge.item_count - 1);
                u64 at = group * partial_stride + items[merge.first_item + piece].target + offset;
                bool wanted = first + k < merge.item_count;
                terms[k] = wanted ? partial[at] : CPLX_ZERO;
                if (wanted && item.compensated) lost = lost + partial_residue[at];
            }
            UNROLL for (int k = 0; k < PIECES_IN_FLIGHT; k++) {
                lost = lost + lost_in_sum(sum, terms[k]);
                sum = sum + terms[k];
            }
        }
        *cell = sum + lost;
    }
}
#endif
