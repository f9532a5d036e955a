// Matrix products on NVIDIA's tensor cores, nearly as exact as plain arithmetic, and what else a warp does together.
//
// A warp multiplies a Left of 8 complex rows by a Right of 8 real columns, over 4 * DEPTH terms. The four threads of quad q
// bring row q and column q, with DEPTH terms each. Of the product's row q, member m gets columns 2 m and 2 m + 1.

#define DECLARE_WARP_EXCHANGE
#define WARP_BARRIER() asm volatile("bar.warp.sync -1;" : : : "memory")

FUNCTION int count_in_warp(bool yes) {
    int count;
    asm volatile("{ .reg .pred yes; setp.ne.s32 yes, %1, 0; vote.sync.ballot.b32 %0, yes, -1; popc.b32 %0, %0; }"
                 : "=r"(count) : "r"((int)yes));
    return count;
}

FUNCTION bool any_in_warp(bool yes) {
    int any;
    asm volatile("{ .reg .pred yes; setp.ne.s32 yes, %1, 0; vote.sync.any.pred yes, yes, -1; selp.s32 %0, 1, 0, yes; }"
                 : "=r"(any) : "r"((int)yes));
    return any;
}

FUNCTION int least_in_warp(int value) {
    asm volatile("redux.sync.min.s32 %0, %0, -1;" : "+r"(value));
    return value;
}

FUNCTION int of_thread(int value, int thread) {
    asm volatile("shfl.sync.idx.b32 %0, %0, %1, 31, -1;" : "+r"(value) : "r"(thread));
    return value;
}

// The value of the thread whose number differs in the bit `apart`.
FUNCTION real exchanged(real value, int apart) {
#if FP64
    asm volatile("{ .reg .b32 a, b; mov.b64 {a, b}, %0; shfl.sync.bfly.b32 a, a, %1, 31, -1; shfl.sync.bfly.b32 b, b, %1, 31, -1;"
                 "mov.b64 %0, {a, b}; }" : "+d"(value) : "r"(apart));
#else
    asm volatile("shfl.sync.bfly.b32 %0, %0, %1, 31, -1;" : "+f"(value) : "r"(apart));
#endif
    return value;
}

FUNCTION real most_in_quad(real value) {
    value = fmax(value, exchanged(value, 1));
    return fmax(value, exchanged(value, 2));
}

// Copies to local memory go in sets. All but the last few are waited for.
#define END_SET_OF_COPIES() asm volatile("cp.async.commit_group;" : : : "memory")
#define FINISH_COPIES_BUT(sets) asm volatile("cp.async.wait_group %0;" : : "n"(sets) : "memory")

#if FP64

typedef struct {
    cplx terms[DEPTH];
} Left;

typedef struct {
    real terms[DEPTH];
} Right;

FUNCTION void make_left(Left *left, const cplx *terms) { UNROLL for (int k = 0; k < DEPTH; k++) left->terms[k] = terms[k]; }
FUNCTION void replace_left(Left *left, const cplx *terms) { UNROLL for (int k = 0; k < DEPTH; k++) MOVE(left->terms[k], terms[k]); }
FUNCTION void make_right(Right *right, const real *terms) { UNROLL for (int k = 0; k < DEPTH; k++) right->terms[k] = terms[k]; }

#define SUMS "+d"(re[0]), "+d"(re[1]), "+d"(im[0]), "+d"(im[1])
#define LEFT(k) "d"(left->terms[k].x), "d"(left->terms[k].y)
#define RIGHT(k) "d"(right->terms[k])

FUNCTION void add_product(cplx *sums, const Left *left, const Right *right) {
    real re[2] = {sums[0].x, sums[1].x}, im[2] = {sums[0].y, sums[1].y};
#if NVIDIA_ARCH < 90
    UNROLL for (int k = 0; k < DEPTH; k++)
        asm volatile("mma.sync.aligned.m8n8k4.row.col.f64.f64.f64.f64 {%0, %1}, {%4}, {%6}, {%0, %1};"
                     "mma.sync.aligned.m8n8k4.row.col.f64.f64.f64.f64 {%2, %3}, {%5}, {%6}, {%2, %3};" : SUMS : LEFT(k), RIGHT(k));
#elif DEPTH == 1
    asm volatile("mma.sync.aligned.m16n8k4.row.col.f64.f64.f64.f64 {%0, %1, %2, %3}, {%4, %5}, {%6}, {%0, %1, %2, %3};"
                 : SUMS : LEFT(0), RIGHT(0));
#elif DEPTH == 2
    asm volatile("mma.sync.aligned.m16n8k8.row.col.f64.f64.f64.f64 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
                 : SUMS : LEFT(0), LEFT(1), RIGHT(0), RIGHT(1));
#else
    asm volatile("mma.sync.aligned.m16n8k16.row.col.f64.f64.f64.f64 {%0, %1, %2, %3}, {%4, %5, %6, %7, %8, %9, %10, %11},"
                 "{%12, %13, %14, %15}, {%0, %1, %2, %3};"
                 : SUMS : LEFT(0), LEFT(1), LEFT(2), LEFT(3), RIGHT(0), RIGHT(1), RIGHT(2), RIGHT(3));
#endif
    UNROLL for (int n = 0; n < 2; n++) sums[n] = make_cplx(re[n], im[n]);
}

#else

// Each term is the sum of a high and a low part in half precision, which keeps 22 bits (Ootomo and Yokota, 2022).
// A register holds the parts of two terms. A Left has those of the real and the imaginary parts in turn.
typedef struct {
    u32 high[DEPTH], low[DEPTH];
} Left;

typedef struct {
    u32 high[DEPTH / 2], low[DEPTH / 2];
} Right;

FUNCTION void split_pair(real first, real second, u32 *high, u32 *low) {
    asm("{ .reg .b16 a, b; .reg .f32 x, y; cvt.rn.f16x2.f32 %0, %3, %2; mov.b32 {a, b}, %0;"
        "cvt.f32.f16 x, a; cvt.f32.f16 y, b; sub.f32 x, %2, x; sub.f32 y, %3, y; cvt.rn.f16x2.f32 %1, y, x; }"
        : "=r"(*high), "=r"(*low) : "f"(first), "f"(second));
}

FUNCTION void make_left(Left *left, const cplx *terms) {
    UNROLL for (int k = 0; k < DEPTH; k += 2) {
        split_pair(terms[k].x, terms[k + 1].x, left->high + k, left->low + k);
        split_pair(terms[k].y, terms[k + 1].y, left->high + k + 1, left->low + k + 1);
    }
}

// The same for one of many branches, where a plain assignment would make the compiler copy what all the others assign.
FUNCTION void replace_left(Left *left, const cplx *terms) {
    Left made;
    make_left(&made, terms);
    UNROLL for (int k = 0; k < DEPTH; k++)
        asm volatile("mov.b32 %0, %2; mov.b32 %1, %3;" : "+r"(left->high[k]), "+r"(left->low[k]) : "r"(made.high[k]), "r"(made.low[k]));
}

FUNCTION void make_right(Right *right, const real *terms) {
    UNROLL for (int k = 0; k < DEPTH; k += 2) split_pair(terms[k], terms[k + 1], right->high + k / 2, right->low + k / 2);
}

// Multiplies by a power of two up to 1. That takes two steps, as half precision may not hold it.
FUNCTION void shrink(Left *left, real factor) {
    real steps[2] = {fmax(factor, REAL(0x1p-14)), fmin(factor * REAL(0x1p14), REAL(1.0))};
    UNROLL for (int step = 0; step < 2; step++) {
        u32 twice, zeros;
        split_pair(steps[step], steps[step], &twice, &zeros);
        UNROLL for (int k = 0; k < DEPTH; k++)
            asm("mul.f16x2 %0, %0, %2; mul.f16x2 %1, %1, %2;" : "+r"(left->high[k]), "+r"(left->low[k]) : "r"(twice));
    }
}

#define SUMS "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])

FUNCTION void add_16_terms(real *sums, const u32 *left, const u32 *more_left, u32 right, u32 more_right) {
    asm volatile("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
                 : SUMS : "r"(left[0]), "r"(left[1]), "r"(more_left[0]), "r"(more_left[1]), "r"(right), "r"(more_right));
}

// It leaves out the product of the low parts. Each instruction rounds its sums towards zero.
FUNCTION void add_product(cplx *pair, const Left *left, const Right *right) {
    real sums[4] = {pair[0].x, pair[1].x, pair[0].y, pair[1].y};
#if DEPTH == 2
    asm volatile("mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {%0, %1, %2, %3}, {%4, %5}, {%6}, {%0, %1, %2, %3};"
                 : SUMS : "r"(left->high[0]), "r"(left->high[1]), "r"(right->low[0]));
    add_16_terms(sums, left->high, left->low, right->high[0], right->high[0]);
#else
    add_16_terms(sums, left->low, left->low + 2, right->high[0], right->high[1]);
    add_16_terms(sums, left->high, left->high + 2, right->low[0], right->low[1]);
    add_16_terms(sums, left->high, left->high + 2, right->high[0], right->high[1]);
#endif
    UNROLL for (int n = 0; n < 2; n++) pair[n] = make_cplx(sums[n], sums[2 + n]);
}

#endif
