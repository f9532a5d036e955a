// Elementwise products. An operand repeats over the batch; `sign` is -1 to conjugate the factor.

#ifdef ENTRY_multiply
KERNEL multiply(OUTPUT(element) y, u64 count, INPUT(factor) a, u64 a_count, real sign) {
    INDEX_BELOW(i, count);
    y[i] = times(y[i], signed_imaginary(a[repeated(i, a_count)], sign));
}
#endif

#ifdef ENTRY_assign_product
KERNEL assign_product(OUTPUT(element) y, u64 count, INPUT(factor) a, u64 a_count,
                      INPUT(element) x, u64 x_count, real sign) {
    INDEX_BELOW(i, count);
    y[i] = times(x[repeated(i, x_count)], signed_imaginary(a[repeated(i, a_count)], sign));
}
#endif

#ifdef ENTRY_divide_or_zero
KERNEL divide_or_zero(OUTPUT(element) y, u64 count, INPUT(real) a, u64 a_count) {
    INDEX_BELOW(i, count);
    real divisor = a[repeated(i, a_count)];
    y[i] = divisor == 0 ? ZERO : y[i] / divisor;
}
#endif
