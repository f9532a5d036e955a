// Completes the grid after spreading with two-sum atomics. Several work-groups share a crowd's planes.
// Tiles overlap, but only the first to come finds a cell's residue, and leaves zero for next time.
// The grid's sizes are arguments, so that all plans share this kernel.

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
