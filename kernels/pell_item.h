// The unit of work of the pELL kernels.
//
// The grid is [coil group][z][y][x][LANES coils]. A tile holds every tap of the samples that start
// in one box of cells. An item is a run of one tile's samples, in order of z.
// A missing axis has one cell and the width 1.

typedef struct {
    i64 origin;  // The tile's first cell in the plane that `plane_of` counts from.
    u32 first, end;
    short room_x, room_y;          // The cells from the origin to the end of the tile or the grid.
    short first_plane, end_plane;  // Those that its samples may reach.
    int compensated;
} Item;

// Planes of an item's tile on which spreading may leave a residue.
typedef struct {
    u32 item, first_plane, end_plane;
} Crowd;
