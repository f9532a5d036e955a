//! Vectors of the processor's own width, for code that is generic over precision and level.
//!
//! Wide instructions are only emitted inside [`Simd::vectorize`], so everything between that call
//! and these methods must be `#[inline(always)]`.

use std::ops::{Add, Mul, Neg, Sub};

pub(crate) use fearless_simd::Simd;
use fearless_simd::{Select, SimdBase, SimdFloat, SimdFloatElement, SimdMask};
use num_complex::Complex;

use super::CACHE_LINE;
use crate::Real;

/// The size of the widest vector of any level.
const MAX_VECTOR_BYTES: usize = 64;

/// The most lanes of any vector.
pub(crate) const MAX_LANES: usize = MAX_VECTOR_BYTES / size_of::<f32>();

/// A [`Real`] that vectors can hold.
pub(crate) trait Lane: Real + SimdFloatElement + rustfft::FftNum {}

impl Lane for f32 {}
impl Lane for f64 {}

/// Evaluates `$body` with `$simd` as the token of `$level`. On x86-64 it leaves out SSE4.2, which
/// adds nothing that these kernels use, and so compiles one copy fewer.
macro_rules! with_simd {
    ($level:expr, $simd:ident => $body:expr) => {{
        let level: fearless_simd::Level = $level;
        #[cfg(target_arch = "x86_64")]
        let result = match (level.as_avx512(), level.as_avx2(), level.as_sse2()) {
            (Some($simd), ..) => $body,
            (_, Some($simd), _) => $body,
            (.., Some($simd)) => $body,
            _ => unreachable!("every x86-64 processor has SSE2"),
        };
        #[cfg(not(target_arch = "x86_64"))]
        let result = fearless_simd::dispatch!(level, $simd => $body);
        result
    }};
}

/// Evaluates `$body` with `$value` as the constant `$name`. Of the listed values, only those up to
/// the constant `$most` are compiled.
macro_rules! with_constant {
    ($name:ident = $value:expr, [$($case:literal)*] up to $most:expr => $body:expr) => {{
        let value: usize = $value;
        $(if const { $case <= $most } && value == $case {
            const $name: usize = $case;
            $body
        } else)* {
            unreachable!("no kernel is compiled for this size")
        }
    }};
}

/// Evaluates `$body` with the lanes of `$vector` as the constant `$name`, which can size an array.
macro_rules! with_lanes {
    ($name:ident of $vector:ty => $body:expr) => {
        with_lanes!($name of $vector, [2 4 8 16] => $body)
    };
    ($name:ident of $vector:ty, [$($case:literal)*] => $body:expr) => {
        $(if const { <$vector>::LANES == $case } {
            const $name: usize = $case;
            $body
        } else)* {
            unreachable!("vectors have 2 to 16 lanes")
        }
    };
}

/// Compiles `$body` with the instructions of the level of `$simd`.
macro_rules! kernel {
    ($simd:expr, $body:block) => {
        $crate::cpu::simd::Simd::vectorize(
            $simd,
            #[inline(always)]
            move || $body,
        )
    };
}

pub(crate) use {kernel, with_constant, with_lanes, with_simd};

/// Every level that the processor supports, for tests.
#[cfg(test)]
pub(crate) fn levels() -> Vec<fearless_simd::Level> {
    use fearless_simd::Level;
    let levels = std::iter::once(Level::new());
    #[cfg(target_arch = "x86_64")]
    let levels = (levels.chain([Level::baseline()])).chain(Level::new().as_avx2().map(Level::Avx2));
    levels.collect()
}

/// Marks the upper halves of the vector registers as unused. faer's matrix products do not, and until
/// someone does, Intel's processors run scalar floating-point code at a quarter of its speed.
pub(crate) fn clear_upper_lanes() {
    #[cfg(target_arch = "x86_64")]
    if is_x86_feature_detected!("avx") {
        // SAFETY: the processor has the instruction, and the compiler knows what it clears.
        unsafe { std::arch::x86_64::_mm256_zeroupper() };
    }
}

/// Starts loading the cache line at `address`, which need not be valid, into the second-level cache.
/// That one can wait for twice as many lines at once as the first.
#[inline(always)]
pub(crate) fn prefetch<E>(address: *const E) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch never faults, and every x86-64 processor has it.
    unsafe {
        use std::arch::x86_64::{_MM_HINT_T1, _mm_prefetch};
        _mm_prefetch::<_MM_HINT_T1>(address.cast());
    }
    #[cfg(not(target_arch = "x86_64"))]
    let _ = address;
}

/// As [`prefetch`], for `len` elements from `start` on.
#[inline(always)]
pub(crate) fn prefetch_run<E>(start: *const E, len: usize) {
    let (mut line, end) = (
        start.map_addr(|at| at & !(CACHE_LINE - 1)),
        start.wrapping_add(len),
    );
    while line < end {
        prefetch(line);
        line = line.wrapping_byte_add(CACHE_LINE);
    }
}

/// As many reals as one register holds.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub(crate) struct Vector<T: Lane, S: Simd>(T::Native<S>);

impl<T: Lane, S: Simd> Vector<T, S> {
    pub const LANES: usize = <T::Native<S>>::LEN;

    #[inline(always)]
    pub fn splat(simd: S, value: T) -> Self {
        Self(SimdBase::splat(simd, value))
    }

    #[inline(always)]
    pub fn zero(simd: S) -> Self {
        Self::splat(simd, T::zero())
    }

    /// The first lanes of `from`.
    #[inline(always)]
    pub fn load(simd: S, from: &[T]) -> Self {
        Self(SimdBase::from_slice(simd, &from[..Self::LANES]))
    }

    #[inline(always)]
    pub fn store(self, to: &mut [T]) {
        self.0.store_slice(&mut to[..Self::LANES]);
    }

    /// Views memory that starts on a cache line as vectors.
    #[inline(always)]
    pub fn view(_proof: S, reals: &mut [T]) -> &mut [Self] {
        // SAFETY: a vector is plain reals and an empty token, of which the caller holds a copy.
        let (before, vectors, _) = unsafe { reals.align_to_mut() };
        assert!(before.is_empty());
        vectors
    }

    #[inline(always)]
    pub fn lanes(&self) -> &[T] {
        self.0.as_slice()
    }

    #[inline(always)]
    pub fn lanes_mut(&mut self) -> &mut [T] {
        self.0.as_mut_slice()
    }

    /// `self * factor + term`, fused where the level has that.
    #[inline(always)]
    pub fn mul_add(self, factor: Self, term: Self) -> Self {
        Self(self.0.mul_add(factor.0, term.0))
    }

    /// Lanes from `self` and `other` in turn.
    #[inline(always)]
    pub fn interleave(self, other: Self) -> (Self, Self) {
        let (first, second) = self.0.interleave(other.0);
        (Self(first), Self(second))
    }

    /// The even and the odd lanes of `self` followed by `other`.
    #[inline(always)]
    pub fn deinterleave(self, other: Self) -> (Self, Self) {
        let (even, odd) = self.0.deinterleave(other.0);
        (Self(even), Self(odd))
    }

    /// Lanes from the two halves in turn. The compiler makes one permutation of this.
    #[inline(always)]
    pub fn halves_interleaved(self) -> Self {
        let mut result = self;
        for lane in 0..Self::LANES {
            result.lanes_mut()[lane] = self.lanes()[lane / 2 + lane % 2 * Self::LANES / 2];
        }
        result
    }

    /// The lanes of `self` before `lane`, and those of `other` from there on.
    #[inline(always)]
    pub fn spliced(self, simd: S, lane: usize, other: Self) -> Self {
        let later = <T::Native<S> as SimdBase<S>>::Mask::from_bitmask(simd, u64::MAX << lane);
        Self(later.select(other.0, self.0))
    }

    /// A complex number in each pair of lanes.
    #[inline(always)]
    pub fn splat_pair(simd: S, value: Complex<T>) -> Self {
        let mut result = Self::zero(simd);
        if const { size_of::<Complex<T>>() == size_of::<f64>() } {
            let pairs = Vector::<f64, S>::splat(simd, bytemuck::cast([value.re, value.im]));
            let reals: &[T] = bytemuck::cast_slice(pairs.lanes());
            result = Self::load(simd, reals);
        } else {
            for lane in 0..Self::LANES {
                result.lanes_mut()[lane] = [value.re, value.im][lane % 2];
            }
        }
        result
    }

    /// The sum of the complex numbers in the pairs of lanes.
    #[inline(always)]
    pub fn sum_of_pairs(mut self) -> Complex<T> {
        for round in 1..Self::LANES.ilog2() {
            let (half, mut upper) = (Self::LANES >> round, self);
            for lane in 0..Self::LANES {
                upper.lanes_mut()[lane] = self.lanes()[lane ^ half];
            }
            self = self + upper;
        }
        Complex::new(self.lanes()[0], self.lanes()[1])
    }

    /// Multiplies by `i`, taking neighbouring lanes as real and imaginary parts.
    #[inline(always)]
    pub fn times_i(self) -> Self {
        let (re, im) = self.deinterleave(self);
        (-im).interleave(re).0
    }

    /// Interleaves `N` vectors, a power of two. With as many as there are lanes, it transposes.
    #[inline(always)]
    pub fn zip<const N: usize>(mut vectors: [Self; N]) -> [Self; N] {
        for _ in 0..N.ilog2() {
            let from = vectors;
            for i in 0..N / 2 {
                (vectors[2 * i], vectors[2 * i + 1]) = from[i].interleave(from[i + N / 2]);
            }
        }
        vectors
    }

    /// The inverse of [`Vector::zip`].
    #[inline(always)]
    pub fn unzip<const N: usize>(mut vectors: [Self; N]) -> [Self; N] {
        for _ in 0..N.ilog2() {
            let from = vectors;
            for i in 0..N / 2 {
                (vectors[i], vectors[i + N / 2]) = from[2 * i].deinterleave(from[2 * i + 1]);
            }
        }
        vectors
    }
}

impl<T: Lane, S: Simd> Neg for Vector<T, S> {
    type Output = Self;

    #[inline(always)]
    fn neg(self) -> Self {
        Self(-self.0)
    }
}

/// One complex number in each lane, with the real and the imaginary parts in a vector each.
#[derive(Clone, Copy)]
#[repr(C)]
pub(crate) struct Split<T: Lane, S: Simd> {
    pub re: Vector<T, S>,
    pub im: Vector<T, S>,
}

impl<T: Lane, S: Simd> Split<T, S> {
    #[inline(always)]
    pub fn new(re: Vector<T, S>, im: Vector<T, S>) -> Self {
        Self { re, im }
    }

    #[inline(always)]
    pub fn splat(simd: S, value: Complex<T>) -> Self {
        Self::new(Vector::splat(simd, value.re), Vector::splat(simd, value.im))
    }

    #[inline(always)]
    pub fn zero(simd: S) -> Self {
        Self::new(Vector::zero(simd), Vector::zero(simd))
    }

    /// Loads real and imaginary parts that alternate.
    #[inline(always)]
    pub fn load(simd: S, from: &[T]) -> Self {
        let (first, second) = from.split_at(Vector::<T, S>::LANES);
        let (re, im) = Vector::load(simd, first).deinterleave(Vector::load(simd, second));
        Self { re, im }
    }

    #[inline(always)]
    pub fn store(self, to: &mut [T]) {
        let (first, second) = self.re.interleave(self.im);
        first.store(to);
        second.store(&mut to[Vector::<T, S>::LANES..]);
    }

    /// As [`Self::load`] for up to a whole vector of numbers, with zeros after them.
    #[inline(always)]
    pub fn load_part(simd: S, from: &[T]) -> Self {
        if from.len() == 2 * Vector::<T, S>::LANES {
            return Self::load(simd, from);
        }
        let mut padded = [T::zero(); 2 * MAX_LANES];
        padded[..from.len()].copy_from_slice(from);
        Self::load(simd, &padded)
    }

    /// Stores as many of the first numbers as fit.
    #[inline(always)]
    pub fn store_part(self, to: &mut [T]) {
        if to.len() == 2 * Vector::<T, S>::LANES {
            return self.store(to);
        }
        let mut whole = [T::zero(); 2 * MAX_LANES];
        self.store(&mut whole);
        to.copy_from_slice(&whole[..to.len()]);
    }

    #[inline(always)]
    pub fn conj(self) -> Self {
        Self::new(self.re, -self.im)
    }

    /// `self * factor + term`.
    #[inline(always)]
    pub fn mul_add(self, factor: Self, term: Self) -> Self {
        Self::new(-self.im, self.re).scale_add(factor.im, self.scale_add(factor.re, term))
    }

    /// As [`Vector::view`].
    #[inline(always)]
    pub fn view(simd: S, reals: &mut [T]) -> &mut [Self] {
        // SAFETY: this type is two vectors and no padding.
        unsafe { Vector::view(simd, reals).align_to_mut().1 }
    }

    /// The inverse of [`Split::view`].
    #[inline(always)]
    pub fn reals(elements: &mut [Self]) -> &mut [T] {
        // SAFETY: this type is plain reals, with any values.
        unsafe { elements.align_to_mut().1 }
    }

    /// Exchanges the parts. Done before and after an FFT, it gives the adjoint FFT.
    #[inline(always)]
    pub fn swapped(self) -> Self {
        Self::new(self.im, self.re)
    }

    #[inline(always)]
    pub fn scaled(self, factor: Vector<T, S>) -> Self {
        Self::new(self.re * factor, self.im * factor)
    }

    /// `self * factor + term`.
    #[inline(always)]
    pub fn scale_add(self, factor: Vector<T, S>, term: Self) -> Self {
        let re = self.re.mul_add(factor, term.re);
        Self::new(re, self.im.mul_add(factor, term.im))
    }

    /// `self - i other` and `self + i other`.
    #[inline(always)]
    pub fn minus_plus_i(self, other: Self) -> (Self, Self) {
        let minus = Self::new(self.re + other.im, self.im - other.re);
        (minus, Self::new(self.re - other.im, self.im + other.re))
    }
}

impl<T: Lane, S: Simd> Mul for Split<T, S> {
    type Output = Self;

    #[inline(always)]
    fn mul(self, other: Self) -> Self {
        let re = (-self.im).mul_add(other.im, self.re * other.re);
        Self::new(re, self.im.mul_add(other.re, self.re * other.im))
    }
}

macro_rules! lane_by_lane {
    ($($type:ident $trait:ident $method:ident [$($field:tt)*];)*) => {$(
        impl<T: Lane, S: Simd> $trait for $type<T, S> {
            type Output = Self;

            #[inline(always)]
            fn $method(self, other: Self) -> Self {
                Self { $($field: self.$field.$method(other.$field)),* }
            }
        }
    )*};
}

lane_by_lane! {
    Vector Add add [0];
    Vector Sub sub [0];
    Vector Mul mul [0];
    Split Add add [re im];
    Split Sub sub [re im];
}
