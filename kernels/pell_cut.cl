// Cuts each box's samples into items of even length, and finds those whose sums need compensation.
// `bounds` holds where each key's samples begin.

// A residue takes one term from each item of a box, uncompensated. This many lose under 1e-7.
#define MAX_ITEMS_IN_BOX 8192u

FUNCTION u32 divided_up(u32 a, u32 b) { return (a + b - 1) / b; }

// The length of a box's items. `end` is where its samples end. Boxes within the first `short_samples` run last and get half
// the length, so that all work-groups end together.
FUNCTION u32 item_length(u32 box_samples, u32 end, u32 item_samples, u32 short_samples) {
    u32 items = min(divided_up(box_samples, end <= short_samples ? item_samples / 2 : item_samples), MAX_ITEMS_IN_BOX);
    return divided_up(divided_up(box_samples, items), WARP) * WARP;
}

#define CUT_PARAMETERS \
    GLOBAL const Axis *RESTRICT axes, GLOBAL const u32 *RESTRICT bounds, u32 box_count, u32 item_samples, u32 short_samples

#ifdef ENTRY_count_items
// A thread takes one box.
KERNEL count_items(CUT_PARAMETERS, GLOBAL u32 *RESTRICT item_counts, GLOBAL Summary *summary) {
    if (GLOBAL_ID >= box_count) return;
    bounds += GLOBAL_ID * axes[Z].step;
    u32 samples = bounds[axes[Z].step] - bounds[0];
    item_counts[GLOBAL_ID] = samples ? divided_up(samples, item_length(samples, bounds[axes[Z].step], item_samples, short_samples)) : 0;
    if (samples > MERGED_RUNS) ATOMIC_MAX(&summary->fullest_box, samples);
}
#endif

#ifdef ENTRY_write_items
// How many boxes in a row reach one cell.
FUNCTION u32 overlap(GLOBAL const Axis *axis) { return divided_up(axis->step + axis->width - 1, axis->step); }

// The cells from a box's start to the end of its tile or of the grid.
FUNCTION int room(GLOBAL const Axis *axis, u32 start) { return min(axis->step, axis->cells - start) + axis->width - 1; }

// A thread takes one item. `first_items` holds each box's first, and then their count.
KERNEL write_items(CUT_PARAMETERS, GLOBAL const u32 *RESTRICT first_items, u32 plain_terms, u32 adds_exactly,
                   GLOBAL Item *RESTRICT items, GLOBAL Crowd *RESTRICT crowds, GLOBAL Summary *summary) {
    if (GLOBAL_ID == 0) summary->item_count = first_items[box_count];
    if (GLOBAL_ID >= first_items[box_count]) return;
    u32 index = GLOBAL_ID, box = count_at_most(first_items, box_count, index) - 1;
    u32 planes = axes[Z].step, reach = axes[Z].width + axes[Z].band - 1;
    bounds += (u64)box * planes;
    u32 length = item_length(bounds[planes] - bounds[0], bounds[planes], item_samples, short_samples);

    u32 x = box % axes[X].boxes * axes[X].step, y = box / axes[X].boxes % axes[Y].boxes * axes[Y].step;
    u32 z = box / axes[X].boxes / axes[Y].boxes * planes;
    Item item;
    item.origin = z * axes[Z].stride + y * axes[Y].stride + x * axes[X].stride;
    item.first = bounds[0] + (index - first_items[box]) * length;
    item.end = item.first + min(length, bounds[planes] - item.first);
    item.room_x = room(axes + X, x);
    item.room_y = room(axes + Y, y);

    // The most samples of the box that reach one of the item's planes.
    u32 lowest = count_at_most(bounds, planes, item.first) - 1, depth = 0;
    u32 highest = count_at_most(bounds, planes, item.end - 1) - 1;
    for (u32 plane = lowest; plane < highest + reach; plane++)
        depth = max(depth, bounds[min(plane + 1, planes)] - bounds[max(plane + 1, reach) - reach]);
    u32 atomic_terms = adds_exactly ? 0 : (depth / length + 2) * overlap(axes + X) * overlap(axes + Y);
    item.compensated = min(depth, max(length, atomic_terms)) > plain_terms;
    item.first_plane = lowest;
    item.end_plane = min((int)(highest + reach), room(axes + Z, z));
    items[index] = item;

    // If the item before reaches all these planes too, it is as crowded and has them listed.
    if (item.compensated && !adds_exactly && (lowest < highest || item.first == bounds[lowest])) {
        Crowd crowd = {index, lowest, (u32)item.end_plane};
        crowds[ATOMIC_ADD(&summary->crowd_count, 1u)] = crowd;
    }
}
#endif

#ifdef ENTRY_find_reaches
// Raises `reaches`, which corners.h describes, to cover all that the items' tiles may touch. A thread takes one item.
KERNEL find_reaches(GLOBAL const Axis *RESTRICT axes, GLOBAL const Item *RESTRICT items, u32 item_count, GLOBAL u32 *reaches) {
    if (GLOBAL_ID >= item_count) return;
    const Item item = items[GLOBAL_ID];
    const u32 top = item.origin / axes[Z].stride;
    u32 reach = 0;
    for (u32 plane = item.first_plane; plane < item.end_plane; plane++) reach = max(reach, from_centre(top + plane, axes[Z].cells) + 1);
    for (int y = 0; y < item.room_y; y++) {
        const u64 first = item.origin - top * axes[Z].stride + y * axes[Y].stride, last = first + item.room_x * axes[X].stride - 1;
        for (u64 run = first / REACH_RUN; run <= last / REACH_RUN; run++) ATOMIC_MAX(reaches + run, reach);
    }
}
#endif
