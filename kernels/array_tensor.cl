// Operations that know the last four axes. Axis arguments come innermost first.

#ifdef ENTRY_apply_axes
#if COMPLEX_FACTOR
FUNCTION element over(element a, factor f) { return cmul(a, reciprocal(f)); }
FUNCTION factor combined(factor f, factor g) { return cmul(f, g); }
#else
FUNCTION element over(element a, factor f) { return a / f; }
FUNCTION factor combined(factor f, factor g) { return f * g; }
#endif

KERNEL apply_axes(OUTPUT(element) y, u64 count, u32 axes, u32 divide,
                  INPUT(factor) v0, u64 n0, INPUT(factor) v1, u64 n1,
                  INPUT(factor) v2, u64 n2, INPUT(factor) v3, u64 n3) {
    INDEX_BELOW(i, count);
    factor product = v0[i % n0];
    if (axes > 1) product = combined(product, v1[i / n0 % n1]);
    if (axes > 2) product = combined(product, v2[i / n0 / n1 % n2]);
    if (axes > 3) product = combined(product, v3[i / n0 / n1 / n2 % n3]);
    y[i] = divide ? over(y[i], product) : times(y[i], product);
}
#endif

#ifdef ENTRY_resize
typedef struct { u64 to, from; } Resize;

KERNEL resize(OUTPUT(element) y, u64 count, INPUT(element) x, u32 centred,
              Resize axis0, Resize axis1, Resize axis2, Resize axis3) {
    INDEX_BELOW(i, count);
    Resize axes[4] = {axis0, axis1, axis2, axis3};
    u64 outer = i, source = 0, stride = 1;
    bool inside = true;
    UNROLL for (int a = 0; a < 4; a++) {
        // A position before the start wraps around, and so is outside too.
        u64 position = outer % axes[a].to + (centred ? axes[a].from / 2 - axes[a].to / 2 : 0);
        inside = inside && position < axes[a].from;
        source += position * stride;
        stride *= axes[a].from;
        outer /= axes[a].to;
    }
    y[i] = inside ? x[source + outer * stride] : ZERO;
}
#endif
