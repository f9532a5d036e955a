// Copies, fills, scalings and sums of whole arrays.

#ifdef ENTRY_assign_real
KERNEL assign_real(OUTPUT(element) y, u64 count, INPUT(real) x) {
    INDEX_BELOW(i, count);
    y[i] = from_real(x[i]);
}
#endif

#ifdef ENTRY_fill
KERNEL fill(OUTPUT(element) y, u64 count, element value) {
    INDEX_BELOW(i, count);
    y[i] = value;
}
#endif

#ifdef ENTRY_scale
KERNEL scale(OUTPUT(element) y, u64 count, factor a) {
    INDEX_BELOW(i, count);
    y[i] = times(y[i], a);
}
#endif

#ifdef ENTRY_add_scalar
KERNEL add_scalar(OUTPUT(element) y, u64 count, element value) {
    INDEX_BELOW(i, count);
    y[i] = y[i] + value;
}
#endif

#ifdef ENTRY_assign_sum
KERNEL assign_sum(OUTPUT(element) y, u64 count, INPUT(element) a, INPUT(element) b) {
    INDEX_BELOW(i, count);
    y[i] = a[i] + b[i];
}
#endif

#ifdef ENTRY_axpy
KERNEL axpy(OUTPUT(element) y, u64 count, factor a, INPUT(element) x) {
    INDEX_BELOW(i, count);
    y[i] = times(x[i], a) + y[i];
}
#endif

#ifdef ENTRY_axpby
KERNEL axpby(OUTPUT(element) y, u64 count, factor a, INPUT(element) x, factor b) {
    INDEX_BELOW(i, count);
    y[i] = times(x[i], a) + times(y[i], b);
}
#endif

#ifdef ENTRY_copy_part
KERNEL copy_part(OUTPUT(element) y, u64 y_start, INPUT(element) x, u64 x_start, u64 count) {
    INDEX_BELOW(i, count);
    y[y_start + i] = x[x_start + i];
}
#endif
