// Gather, and its adjoint. `cells` and `picks` count the elements of one batch entry on either side.

#ifdef ENTRY_gather
KERNEL gather(OUTPUT(element) y, u64 count, INPUT(element) x, u64 cells, u64 picks,
              INPUT(u32) cell_of_pick) {
    INDEX_BELOW(i, count);
    y[i] = x[i / picks * cells + cell_of_pick[i % picks]];
}
#endif

#ifdef ENTRY_place
// The picks are distinct, and other cells stay as they are. `count` is that of `x`.
KERNEL place(OUTPUT(element) y, u64 count, INPUT(element) x, u64 cells, u64 picks,
             INPUT(u32) cell_of_pick) {
    INDEX_BELOW(i, count);
    y[i / picks * cells + cell_of_pick[i % picks]] = x[i];
}
#endif

#ifdef ENTRY_scatter
// A thread owns a cell and sums what picks it, so duplicates cannot race.
KERNEL scatter(OUTPUT(element) y, u64 count, INPUT(element) x, u64 cells, u64 picks,
               INPUT(u32) picks_by_cell, INPUT(u32) cell_starts) {
    INDEX_BELOW(i, count);
    u64 cell = i % cells, first = i / cells * picks;
    Sum sum = empty_sum();
    for (u32 j = cell_starts[cell]; j < cell_starts[cell + 1]; j++)
        sum = plus(sum, x[first + picks_by_cell[j]]);
    y[i] = sum.high;
}
#endif
