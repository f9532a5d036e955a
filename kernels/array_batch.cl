// Between one array and a batch of them.

#ifdef ENTRY_populate
KERNEL populate(OUTPUT(element) y, u64 count, INPUT(element) x, u64 x_count) {
    INDEX_BELOW(i, count);
    y[i] = x[repeated(i, x_count)];
}
#endif

#ifdef ENTRY_aggregate
KERNEL aggregate(OUTPUT(element) y, u64 count, INPUT(element) x, u64 x_count, real divisor) {
    INDEX_BELOW(i, count);
    Sum sum = empty_sum();
    for (u64 j = i; j < x_count; j += count) sum = plus(sum, x[j]);
    y[i] = sum.high / divisor;
}
#endif

#ifdef ENTRY_merge
KERNEL merge(OUTPUT(element) y, u64 count, INPUT(factor) maps, INPUT(element) x, u64 x_count) {
    INDEX_BELOW(i, count);
    Sum sum = empty_sum();
    for (u64 j = i; j < x_count; j += count)
        sum = plus(sum, times(x[j], signed_imaginary(maps[j], -1)));
    y[i] = sum.high;
}
#endif
