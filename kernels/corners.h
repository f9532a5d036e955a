// Many trajectories fill only a ball in k-space, and leave the grid's corners alone.
//
// Each run of REACH_RUN elements in a plane has a reach r: only the planes fewer than r from plane 0, either way, are needed.
// That is the centre of k-space. Nothing beyond the reach is written or read, so it may hold anything.

// A plane from `period` on is a copy of one of the first.
FUNCTION u32 from_centre(u32 plane, u32 period) { return min(plane % period, period - plane % period); }

// Whether from_centre(plane, period) < reach, for a plane below `period`.
FUNCTION bool is_in_reach(u32 plane, u32 period, u32 reach) { return plane < reach || plane + reach > period; }
