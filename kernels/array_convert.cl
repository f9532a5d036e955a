// From one precision to another. The host defines FROM and TO, and FROM_HALF and TO_HALF.
// `real` is the wider of the two, so a number is rounded once.

KERNEL convert(GLOBAL TO *RESTRICT y, GLOBAL const FROM *RESTRICT x, u64 count) {
    const u64 i = GLOBAL_ID;
    if (i >= count) return;
#if FROM_HALF
    const real value = load_half(x + i);
#else
    const real value = x[i];
#endif
#if TO_HALF
    store_half(y + i, value);
#else
    y[i] = value;
#endif
}
