// What a grid needs before and after spreading. Its sizes are arguments, so that all plans share these kernels.

#ifdef ENTRY_clear_grid
typedef struct ALIGNED(16) {
    u32 words[4];
} Pack;

// A thread takes 16 bytes in each of CLEARED_PLANES planes, and `tiles` work-groups cover a plane.
// `reaches` are as in corners.h, unless `period` is zero.
KERNEL clear_grid(GLOBAL Pack *grid, u64 plane_packs, u32 tiles, u32 planes, GLOBAL const u32 *RESTRICT reaches, u32 period) {
    const u32 slabs = (planes + CLEARED_PLANES - 1) / CLEARED_PLANES;
    const u64 at = (u64)(GROUP_ID % tiles) * GROUP_SIZE + LOCAL_ID;
    const u32 first = GROUP_ID / tiles % slabs * CLEARED_PLANES;
    if (at >= plane_packs) return;
    grid += (u64)(GROUP_ID / tiles / slabs) * planes * plane_packs + at;
    const u32 reach = period ? reaches[at / (REACH_RUN * sizeof(cplx) / sizeof(Pack))] : 0;
    const Pack zeros = {{0, 0, 0, 0}};
    for (u32 plane = first; plane < min(first + CLEARED_PLANES, planes); plane++)
        if (!period || is_in_reach(plane % period, period, reach)) grid[plane * plane_packs] = zeros;
}
#endif

#ifdef ENTRY_add_residue
// Completes the grid after spreading with two-sum atomics. Several work-groups share a crowd's planes.
// Tiles overlap, but only the first to come finds a cell's residue, and leaves zero for next time.
KERNEL add_residue(GLOBAL const Item *RESTRICT items, GLOBAL const Crowd *RESTRICT crowds, u32 crowd_count,
                   u32 sharers, u32 lanes, u64 stride_y, u64 stride_z, u64 group_stride,
                   GLOBAL cplx *grid, GLOBAL cplx *residue) {
    Crowd crowd = crowds[GROUP_ID / sharers % crowd_count];
    Item item = items[crowd.item];
    u64 origin = GROUP_ID / sharers / crowd_count * group_stride + item.origin;
    u32 row = item.room_x * lanes;
    for (u32 plane = crowd.first_plane + GROUP_ID % sharers; plane < crowd.end_plane; plane += sharers) {
        for (u32 element = LOCAL_ID; element < item.room_y * row; element += GROUP_SIZE) {
            u64 at = origin + plane * stride_z + element / row * stride_y + element % row;
            cplx lost = take(residue + at);
            plain_add_if(lost.x != 0 || lost.y != 0, grid + at, lost);
        }
    }
}
#endif
