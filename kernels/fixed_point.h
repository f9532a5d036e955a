// Sums that no order of addition changes: reals are scaled, rounded and added as integers.
//
// A sum takes the room of a complex number. For f32 it is one i64; for f64 a second one counts
// units of 2^-32, and can take 2^31 terms without a carry.

#define FINE_UNITS REAL(4294967296.0)
#define NOT_FINITE (2 * EXPONENT_BIAS + 1)

FUNCTION u32 biased_exponent(real value) { return (real_bits)AS_BITS(value) >> FRACTION_BITS & NOT_FINITE; }

// The largest power of two that keeps sums within 2^62, if their terms come in up to 2^SHARE_BITS shares
// and the magnitudes of no share add up to more than this exponent allows.
FUNCTION real fixed_point_scale(u32 exponent) {
    int shift = 62 - SHARE_BITS - ((int)exponent - EXPONENT_BIAS + 1);
    return AS_REAL((real_bits)(min(shift, EXPONENT_BIAS - 1) + EXPONENT_BIAS) << FRACTION_BITS);
}

FUNCTION void add_integer_if(bool wanted, GLOBAL i64 *sum, i64 term) {
#if NVIDIA_ARCH
    asm volatile(PTX_IF("red.global.add.u64 [%1], %2") : : "r"((int)wanted), "l"(sum), "l"(term));
#else
    if (!wanted) return;
    // Atomics of 64 bits are optional in OpenCL. Each carry is seen by exactly one addition.
    u32 low = term, before = ATOMIC_ADD((GLOBAL u32 *)sum, low);
    ATOMIC_ADD((GLOBAL u32 *)sum + 1, (u32)((u64)term >> 32) + (before + low < low));
#endif
}

FUNCTION void fixed_point_add_if(bool wanted, GLOBAL cplx *sum, real scaled) {
    add_integer_if(wanted, (GLOBAL i64 *)sum, NEAREST_I64(scaled));
#if FP64
    add_integer_if(wanted, (GLOBAL i64 *)sum + 1, NEAREST_I64((scaled - rint(scaled)) * FINE_UNITS));
#endif
}

FUNCTION real from_fixed_point(cplx sum) {
#if FP64
    return (real)(i64)AS_BITS(sum.x) + (real)(i64)AS_BITS(sum.y) / FINE_UNITS;
#else
    return (real)(i64)((u64)AS_BITS(sum.y) << 32 | AS_BITS(sum.x));
#endif
}
