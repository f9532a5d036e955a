// Hides whether this is CUDA or OpenCL, and f32 or f64, from all code but that which uses NVIDIA's own instructions.
// The host defines FP64, GROUP_SIZE, WORKSPACE_BYTES and NVIDIA_ARCH.

#ifdef __CUDACC__

typedef unsigned int u32;
typedef unsigned long long u64;
typedef long long i64;

// RESIDENT_GROUPS caps a kernel's registers so that this many groups fit on a compute unit.
#ifdef RESIDENT_GROUPS
#define KERNEL extern "C" __global__ void __launch_bounds__(GROUP_SIZE, RESIDENT_GROUPS)
#else
#define KERNEL extern "C" __global__ void __launch_bounds__(GROUP_SIZE)
#endif
#define FUNCTION static __device__ __forceinline__
#define GLOBAL
#define LOCAL
#define RESTRICT __restrict__
#define ALIGNED(bytes) __align__(bytes)
// Declares an array in local memory. WORKSPACE is the one that may exceed 48 KiB.
#define SHARED __shared__
#define WORKSPACE(type, name) extern __shared__ __align__(16) type name[]
#define LOCAL_ADDRESS(pointer) ((u32)__cvta_generic_to_shared(pointer))
#define LOCAL_ID ((int)threadIdx.x)
#define GROUP_ID ((u32)blockIdx.x)
#define GROUP_COUNT ((u32)gridDim.x)
#define BARRIER() __syncthreads()
#define VECTOR(type) make_##type
#define MUL_HIGH __umul64hi
#define ATOMIC_ADD atomicAdd
#define ATOMIC_MAX atomicMax
#define ATOMIC_EXCHANGE atomicExch

// From sm_90 on, a kernel is launched while the one before it is still ending. So the host begins each with AWAIT_EARLIER_KERNELS.
// The branch is never taken, but keeps the compiler from moving loads ahead of the wait.
#if NVIDIA_ARCH >= 90
FUNCTION bool has_waited() {
    int yes;
    asm volatile("griddepcontrol.wait; mov.s32 %0, 1;" : "=r"(yes) : : "memory");
    return yes;
}
#define AWAIT_EARLIER_KERNELS if (!has_waited()) return;
#else
#define AWAIT_EARLIER_KERNELS
#endif

#else

typedef uint u32;
typedef ulong u64;
typedef long i64;

#define KERNEL __kernel __attribute__((reqd_work_group_size(GROUP_SIZE, 1, 1))) void
#define FUNCTION static inline __attribute__((always_inline))
#define GLOBAL __global
#define LOCAL __local
#define RESTRICT restrict
#define ALIGNED(bytes) __attribute__((aligned(bytes)))
#define SHARED __local
#define WORKSPACE(type, name) __local type name[WORKSPACE_BYTES / sizeof(type)] ALIGNED(16)
#define LOCAL_ADDRESS(pointer) ((u32)(size_t)(pointer))
#define LOCAL_ID ((int)get_local_id(0))
#define GROUP_ID ((u32)get_group_id(0))
#define GROUP_COUNT ((u32)get_num_groups(0))
#define BARRIER() barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE)
#define VECTOR(type) (type)
#define MUL_HIGH mul_hi
#define ATOMIC_ADD atomic_add
#define ATOMIC_MAX atomic_max
#define ATOMIC_EXCHANGE atomic_xchg
#define NEAREST_I64 convert_long_sat_rte
#define AWAIT_EARLIER_KERNELS

#if FP64
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
#pragma OPENCL EXTENSION cl_khr_int64_base_atomics : enable
#endif

#endif

#define GLOBAL_ID ((u64)GROUP_ID * GROUP_SIZE + LOCAL_ID)
#define GLOBAL_COUNT ((u64)GROUP_COUNT * GROUP_SIZE)
#define UNROLL _Pragma("unroll")
#define PRAGMA(text) _Pragma(#text)
#define UNROLL_BY(count) PRAGMA(unroll count)
#define NO_UNROLL UNROLL_BY(1)

// Write a constant that is no integer as REAL(0.5), so that f32 kernels hold no double.
#if FP64
typedef double real;
typedef double2 cplx;
#define REAL(literal) literal
#define REAL_BYTES 8
FUNCTION cplx make_cplx(real re, real im) { return VECTOR(double2)(re, im); }
#else
typedef float real;
typedef float2 cplx;
#define REAL(literal) literal##f
#define REAL_BYTES 4
FUNCTION cplx make_cplx(real re, real im) { return VECTOR(float2)(re, im); }
#endif

#ifdef __CUDACC__
// OpenCL has these built in. Never write cplx * cplx, which is per component there.
FUNCTION cplx operator+(cplx a, cplx b) { return make_cplx(a.x + b.x, a.y + b.y); }
FUNCTION cplx operator-(cplx a, cplx b) { return make_cplx(a.x - b.x, a.y - b.y); }
FUNCTION cplx operator-(cplx a) { return make_cplx(-a.x, -a.y); }
FUNCTION cplx operator*(cplx a, real s) { return make_cplx(a.x * s, a.y * s); }
FUNCTION cplx operator/(cplx a, real s) { return make_cplx(a.x / s, a.y / s); }
#endif

#define CPLX_ZERO make_cplx(0, 0)
#ifdef __CUDACC__
FUNCTION cplx conjugate(cplx a) { return make_cplx(a.x, -a.y); }
FUNCTION cplx cmul(cplx a, cplx b) { return make_cplx(a.x * b.x - a.y * b.y, a.x * b.y + a.y * b.x); }
#else
// Written part by part, these give wrong results after a barrier in Intel's runtime for CPUs (2024 to 2026).
FUNCTION cplx conjugate(cplx a) { return a * make_cplx(1, -1); }
FUNCTION cplx cmul(cplx a, cplx b) { return a.xx * b + a.yy * b.yx * make_cplx(-1, 1); }
#endif

// What rounding lost from sum = a + b, exactly (Knuth's two-sum).
FUNCTION real rounding_error(real a, real b, real sum) {
    real b_part = sum - a;
    return (a - (sum - b_part)) + (b - b_part);
}

// For a number that is known not to be subnormal, which spares NVIDIA's compiler three instructions.
FUNCTION real rsqrt_of_normal(real value) {
#if NVIDIA_ARCH && !FP64
    asm("rsqrt.approx.ftz.f32 %0, %0;" : "+f"(value));
    return value;
#else
    return rsqrt(value);
#endif
}

// The bits of a real.
#if FP64
typedef u64 real_bits;
#define FRACTION_BITS 52
#define EXPONENT_BIAS 1023
#else
typedef u32 real_bits;
#define FRACTION_BITS 23
#define EXPONENT_BIAS 127
#endif

#ifdef __CUDACC__
#define COMPARE_AND_SWAP atomicCAS
#define EXCHANGE atomicExch
#if FP64
#define AS_BITS __double_as_longlong
#define AS_REAL __longlong_as_double
#define NEAREST_I64 __double2ll_rn
#else
#define AS_BITS __float_as_uint
#define AS_REAL __uint_as_float
#define NEAREST_I64 __float2ll_rn
#endif
#elif FP64
#define COMPARE_AND_SWAP atom_cmpxchg
#define EXCHANGE atom_xchg
#define AS_BITS as_ulong
#define AS_REAL as_double
#else
#define COMPARE_AND_SWAP atomic_cmpxchg
#define EXCHANGE atomic_xchg
#define AS_BITS as_uint
#define AS_REAL as_float
#endif

// Half precision is only stored. Storing rounds to the nearest, with ties to even.
typedef unsigned short f16;
typedef ushort2 f16_pair;
#ifdef __CUDACC__
FUNCTION real load_half(const f16 *from) {
    float value;
    asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(*from));
    return value;
}
FUNCTION cplx load_half_pair(const f16_pair *from) {
    f16_pair bits = *from;
    return make_cplx(load_half(&bits.x), load_half(&bits.y));
}
#if FP64
FUNCTION void store_half(f16 *to, real value) { asm("cvt.rn.f16.f64 %0, %1;" : "=h"(*to) : "d"(value)); }
#else
FUNCTION void store_half(f16 *to, real value) { asm("cvt.rn.f16.f32 %0, %1;" : "=h"(*to) : "f"(value)); }
#endif
#else
FUNCTION real load_half(GLOBAL const f16 *from) { return vload_half(0, (GLOBAL const half *)from); }
FUNCTION cplx load_half_pair(GLOBAL const f16_pair *from) {
    float2 value = vloada_half2(0, (GLOBAL const half *)from);
    return make_cplx(value.x, value.y);
}
FUNCTION void store_half(GLOBAL f16 *to, real value) { vstore_half_rte(value, 0, (GLOBAL half *)to); }
#endif

// An instruction that runs if operand 0 is not zero. A branch around it would cost more than it does.
#define PTX_IF(instruction) "{ .reg .pred wanted; setp.ne.s32 wanted, %0, 0; @wanted " instruction "; }"

// Copies a complex number from global to local memory, by FINISH_COPIES at the latest. Where the
// hardware can, it passes through no register.
#if NVIDIA_ARCH >= 80
// Only 16 bytes can bypass the first-level cache, whose lines limit how many copies are under way.
#if FP64
#define COPY_INSTRUCTION "cp.async.cg.shared.global"
#else
#define COPY_INSTRUCTION "cp.async.ca.shared.global"
#endif
#define START_COPY_IF(wanted, to, from)                                                        \
    asm volatile(PTX_IF(COPY_INSTRUCTION " [%1], [%2], %3")                                    \
                 : : "r"((int)(wanted)), "r"(LOCAL_ADDRESS(to)), "l"(from), "n"(2 * REAL_BYTES))
#define FINISH_COPIES() asm volatile("cp.async.wait_all;" : : : "memory")
#else
#define START_COPY_IF(wanted, to, from) if (wanted) *(to) = *(from)
#define FINISH_COPIES()
#endif

// Asks for the cache line at an address that will be read soon.
#if NVIDIA_ARCH
#define PREFETCH(address) asm volatile("prefetch.global.L2 [%0];" : : "l"(address))
#else
#define PREFETCH(address)
#endif

// Assigns a complex number in place. A plain assignment in one of many branches makes NVIDIA's
// compiler copy what all the other branches assign.
#if NVIDIA_ARCH && FP64
#define MOVE(to, from) asm volatile("mov.b64 %0, %2; mov.b64 %1, %3;" : "+d"((to).x), "+d"((to).y) : "d"((from).x), "d"((from).y))
#elif NVIDIA_ARCH
#define MOVE(to, from) asm volatile("mov.b32 %0, %2; mov.b32 %1, %3;" : "+f"((to).x), "+f"((to).y) : "f"((from).x), "f"((from).y))
#else
#define MOVE(to, from) (to) = (from)
#endif
