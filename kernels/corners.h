// Many trajectories fill only a ball in k-space, and leave the grid's corners alone.
//
// Each run of REACH_RUN elements in a plane has a reach: how many planes from the centre of k-space on are needed, either way.
// The centre is plane 0. Nothing beyond the reach is written or read, so it may hold anything.

// A plane from `period` on is a copy of one of the first.
FUNCTION u32 from_centre(u32 plane, u32 period) { return min(plane % period, period - plane % period); }
