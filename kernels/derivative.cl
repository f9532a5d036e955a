// Between a batch of samples and one column of a real `[samples, axes]` array.

#ifdef ENTRY_gradient_column
KERNEL gradient_column(OUTPUT(real) gradient, u64 samples, u64 axes, u64 axis, real scale,
                       INPUT(element) y, INPUT(element) moments, u64 count) {
    INDEX_BELOW(m, samples);
    real sum = 0;
    for (u64 i = m; i < count; i += samples) sum += y[i].x * moments[i].y - y[i].y * moments[i].x;
    gradient[m * axes + axis] = scale * sum;
}
#endif

#ifdef ENTRY_add_displaced
KERNEL add_displaced(OUTPUT(element) y, u64 samples, u64 axes, u64 axis, real scale,
                     INPUT(real) displacement, INPUT(element) x, u64 count) {
    INDEX_BELOW(m, samples);
    const real step = scale * displacement[m * axes + axis];
    for (u64 i = m; i < count; i += samples) y[i] = y[i] + make_cplx(-x[i].y, x[i].x) * step;
}
#endif
