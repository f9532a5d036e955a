// Atomic sums of complex numbers in global memory. Each component is atomic by itself.

#if FP64
#define PTX_TYPE "f64"
#define PTX_REGISTER "d"
#else
#define PTX_TYPE "f32"
#define PTX_REGISTER "f"
#endif

// One instruction for both components came with CUDA 12.1. For OpenCL, the host says if the driver is older.
#ifdef __CUDACC__
#if __CUDACC_VER_MAJOR__ * 100 + __CUDACC_VER_MINOR__ < 1201
#define BEFORE_CUDA_12_1
#endif
#endif
#if NVIDIA_ARCH >= 90 && !FP64 && !defined(BEFORE_CUDA_12_1)
#define VECTOR_ATOMICS 1
#else
#define VECTOR_ATOMICS 0
#endif

#if NVIDIA_ARCH >= 60
FUNCTION real fetch_add_real(GLOBAL real *at, real value) {
    real before;
    asm volatile("atom.global.add." PTX_TYPE " %0, [%1], %2;"
                 : "=" PTX_REGISTER(before) : "l"(at), PTX_REGISTER(value));
    return before;
}
#else
FUNCTION real fetch_add_real(GLOBAL real *at, real value) {
    // The first guess is zero, since a plain load would race with other threads' swaps.
    real_bits guess, seen = 0;
    do {
        guess = seen;
        seen = COMPARE_AND_SWAP((GLOBAL real_bits *)at, guess, AS_BITS(AS_REAL(guess) + value));
    } while (seen != guess);
    return AS_REAL(seen);
}
#endif

// Adds `value`, and returns what was there before.
FUNCTION cplx fetch_add(GLOBAL cplx *at, cplx value) {
#if VECTOR_ATOMICS
    real re, im;
    asm volatile("atom.global.add.v2.f32 {%0, %1}, [%2], {%3, %4};"
                 : "=f"(re), "=f"(im) : "l"(at), "f"(value.x), "f"(value.y));
    return make_cplx(re, im);
#else
    return make_cplx(fetch_add_real((GLOBAL real *)at, value.x), fetch_add_real((GLOBAL real *)at + 1, value.y));
#endif
}

// These add `value` without waiting for an answer.
FUNCTION void plain_add_real_if(bool wanted, GLOBAL real *at, real value) {
#if NVIDIA_ARCH >= 60
    asm volatile(PTX_IF("red.global.add." PTX_TYPE " [%1], %2") : : "r"((int)wanted), "l"(at), PTX_REGISTER(value));
#else
    if (wanted) fetch_add_real(at, value);
#endif
}

FUNCTION void plain_add_if(bool wanted, GLOBAL cplx *at, cplx value) {
#if VECTOR_ATOMICS
    asm volatile(PTX_IF("red.global.add.v2.f32 [%1], {%2, %3}")
                 : : "r"((int)wanted), "l"(at), "f"(value.x), "f"(value.y));
#else
    plain_add_real_if(wanted, (GLOBAL real *)at, value.x);
    plain_add_real_if(wanted, (GLOBAL real *)at + 1, value.y);
#endif
}

FUNCTION cplx lost_in_sum(cplx a, cplx b) {
    return make_cplx(rounding_error(a.x, b.x, a.x + b.x), rounding_error(a.y, b.y, a.y + b.y));
}

// The two-sum atomic: adds `value`, and returns exactly what that addition lost to rounding.
FUNCTION cplx two_sum_add(GLOBAL cplx *at, cplx value) { return lost_in_sum(fetch_add(at, value), value); }

FUNCTION real two_sum_add_real(GLOBAL real *at, real value) {
    const real before = fetch_add_real(at, value);
    return rounding_error(before, value, before + value);
}

// Leaves zero, and returns what was there.
FUNCTION cplx take(GLOBAL cplx *at) {
    GLOBAL real_bits *bits = (GLOBAL real_bits *)at;
    return make_cplx(AS_REAL(EXCHANGE(bits, (real_bits)0)), AS_REAL(EXCHANGE(bits + 1, (real_bits)0)));
}
