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

#ifdef ENTRY_mix_entries
// An entry of the matrix has `period` values, which repeat over the positions. Other strides and a
// sign of -1 make it the conjugate transpose.
KERNEL mix_entries(OUTPUT(element) y, u64 count, INPUT(factor) matrix, u64 period, u64 row_stride,
                   u64 column_stride, real sign, INPUT(element) x, u64 columns, u64 length) {
    INDEX_BELOW(i, count);
    u64 position = i % length;
    matrix += i / length * row_stride + repeated(position, period);
    element sum = ZERO;
    for (u64 c = 0; c < columns; c++)
        sum = sum + times(x[c * length + position], signed_imaginary(matrix[c * column_stride], sign));
    y[i] = sum;
}
#endif
