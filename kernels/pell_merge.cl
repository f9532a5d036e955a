// What completes the grid after spreading. A work-group takes one plane of one crowded tile.

// The plane, and the items that were spread onto it.
typedef struct {
    u32 first_item, item_count, plane;
} Merge;

#define MERGE_PARAMETERS \
    GLOBAL const Item *RESTRICT items, GLOBAL const Merge *RESTRICT merges, u32 first_merge, u32 merge_count

// The offset of a plane's `element` from the item's origin, or -1 if that is off the grid.
FUNCTION i64 element_offset(Item item, Merge merge, int element) {
    int y = element / (TILE_X * LANES), along_row = element % (TILE_X * LANES);
    bool on_grid = y < item.room_y && along_row / LANES < item.room_x;
    return on_grid ? merge.plane * STRIDE_Z + y * STRIDE_Y + along_row : -1;
}

#define EACH_ELEMENT(element) for (int element = LOCAL_ID; element < TILE_Y * TILE_X * LANES; element += GROUP_SIZE)

#ifdef ENTRY_add_residue
// Tiles overlap, but only the first to come finds a cell's residue, and leaves zero for next time.
KERNEL add_residue(MERGE_PARAMETERS, GLOBAL cplx *grid, GLOBAL cplx *residue) {
    Merge merge = merges[first_merge + GROUP_ID % merge_count];
    Item item = items[merge.first_item];
    i64 origin = GROUP_ID / merge_count * GROUP_STRIDE + item.origin;
    EACH_ELEMENT(element) {
        i64 offset = element_offset(item, merge, element);
        if (offset < 0) continue;
        cplx lost = take(residue + origin + offset);
        plain_add_if(lost.x != 0 || lost.y != 0, grid + origin + offset, lost);
    }
}
#endif

#ifdef ENTRY_add_partial_tiles
// A compensated sum in a fixed order. The tiles of one launch do not overlap.
KERNEL add_partial_tiles(MERGE_PARAMETERS, GLOBAL cplx *RESTRICT grid, GLOBAL const cplx *RESTRICT partial,
                         GLOBAL const cplx *RESTRICT partial_residue, u64 partial_stride) {
    Merge merge = merges[first_merge + GROUP_ID % merge_count];
    Item item = items[merge.first_item];
    u32 group = GROUP_ID / merge_count;
    EACH_ELEMENT(element) {
        i64 offset = element_offset(item, merge, element);
        if (offset < 0) continue;
        GLOBAL cplx *cell = grid + group * GROUP_STRIDE + item.origin + offset;
        cplx sum = *cell, lost = CPLX_ZERO;
        for (u32 piece = 0; piece < merge.item_count; piece++) {
            i64 at = group * partial_stride + items[merge.first_item + piece].target + offset;
            lost = lost + lost_in_sum(sum, partial[at]);
            if (item.compensated) lost = lost + partial_residue[at];
            sum = sum + partial[at];
        }
        *cell = sum + lost;
    }
}
#endif
