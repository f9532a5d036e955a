// The compensated dot product in a fixed order: one sum per group, then one group sums those.

// Every thread of the group must call this. GROUP_SIZE is a power of two.
FUNCTION Sum group_sum(LOCAL Sum *sums, Sum own) {
    for (int partners = GROUP_SIZE / 2; partners > 0; partners /= 2) {
        if (LOCAL_ID >= partners && LOCAL_ID < 2 * partners) sums[LOCAL_ID] = own;
        BARRIER();
        if (LOCAL_ID < partners) {
            Sum other = sums[LOCAL_ID + partners];
            own = plus(plus(own, other.high), other.low);
        }
    }
    return own;
}

#ifdef ENTRY_partial_dots
// Group g writes partials[1 + g]; partials[0] is for the total.
KERNEL partial_dots(OUTPUT(Sum) partials, INPUT(element) a, INPUT(element) b, u64 count,
                    real scale) {
    SHARED Sum sums[GROUP_SIZE];
    Sum sum = empty_sum();
    for (u64 i = GLOBAL_ID; i < count; i += GLOBAL_COUNT)
        sum = plus(sum, times(b[i] * scale, signed_imaginary(a[i] * scale, -1)));
    sum = group_sum(sums, sum);
    if (LOCAL_ID == 0) partials[1 + GROUP_ID] = sum;
}
#endif

#ifdef ENTRY_total
KERNEL total(OUTPUT(Sum) partials, u64 count) {
    SHARED Sum sums[GROUP_SIZE];
    Sum sum = empty_sum();
    for (u64 i = LOCAL_ID; i < count; i += GROUP_SIZE)
        sum = plus(plus(sum, partials[1 + i].high), partials[1 + i].low);
    sum = group_sum(sums, sum);
    if (LOCAL_ID == 0) partials[0] = sum;
}
#endif
