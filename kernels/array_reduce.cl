// The compensated dot product in a fixed order: one sum per group, which the host adds up.

#ifdef ENTRY_partial_dots
KERNEL partial_dots(OUTPUT(Sum) partials, INPUT(element) a, INPUT(element) b, u64 count,
                    real scale) {
    SHARED Sum sums[GROUP_SIZE];
    Sum sum = empty_sum();
    for (u64 i = GLOBAL_ID; i < count; i += GLOBAL_COUNT)
        sum = plus(sum, times(b[i] * scale, signed_imaginary(a[i] * scale, -1)));
    sum = group_sum(sums, sum);
    if (LOCAL_ID == 0) partials[GROUP_ID] = sum;
}
#endif

#ifdef ENTRY_gram
// One group for each pair of the `rows` rows of x.
KERNEL gram(OUTPUT(element) y, INPUT(element) x, u64 rows, u64 length, real scale) {
    SHARED Sum sums[GROUP_SIZE];
    u64 a = GROUP_ID / rows * length, b = GROUP_ID % rows * length;
    Sum sum = empty_sum();
    for (u64 i = LOCAL_ID; i < length; i += GROUP_SIZE)
        sum = plus(sum, times(x[a + i] * scale, signed_imaginary(x[b + i] * scale, -1)));
    sum = group_sum(sums, sum);
    if (LOCAL_ID == 0) y[GROUP_ID] = sum.high;
}
#endif
