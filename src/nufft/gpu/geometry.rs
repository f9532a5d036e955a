//! What the sorting kernels know about each axis. `kernels/pell_geometry.h` has the same layout.

use bytemuck::{Pod, Zeroable};

use super::tiling::{Tiling, X, Y, Z};
use crate::Units;
use crate::fft::Axis;

/// Enough bits on either side of the point to reduce any `f64`.
pub(super) const TURN_WORDS: usize = 35;
pub(super) const WHOLE_TURN_WORDS: usize = 17;

const MISSING: u32 = 3;

/// The fraction of 1 / 2π.
#[rustfmt::skip]
const ONE_RADIAN: [u64; TURN_WORDS - WHOLE_TURN_WORDS] = [
    0x28be_60db_9391_054a, 0x7f09_d5f4_7d4d_3770, 0x36d8_a566_4f10_e410, 0x7f94_58ea_f7ae_f158,
    0x6dc9_1b8e_9093_74b8, 0x0192_4bba_8274_6487, 0x3f87_7ac7_2c4a_69cf, 0xba20_8d7d_4bae_d121,
    0x3a67_1c09_ad17_df90, 0x4e64_758e_60d4_ce7d, 0x2721_17e2_ef7e_4a0e, 0xc7fe_25ff_f781_6603,
    0xfbcb_c462_d682_9b47, 0xdb4d_9fb3_c9f2_c26d, 0xd3d1_8fd9_a797_fa8b, 0x5d49_eeb1_faf9_7c5e,
    0xcf41_ce7d_e294_a4ba, 0x9afe_d7ec_47e3_5742,
];

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct AxisGeometry {
    turns: [u64; TURN_WORDS],
    stride: u64,
    cells: u32,
    width: u32,
    step: u32,
    boxes: u32,
    column: u32,
    is_transformed: u32,
    band: u32,
    padding: u32,
}

/// Along z, y and x, for points in `units`.
pub(super) fn geometry(
    axes: &[Axis],
    tiling: &Tiling,
    strides: [usize; 3],
    units: &Units,
) -> [AxisGeometry; 3] {
    [Z, Y, X].map(|along| {
        let column = tiling.shape.axes[along];
        let transformed = column.filter(|&column| !axes[column].is_indexed());
        AxisGeometry {
            turns: transformed.map_or([0; TURN_WORDS], |column| {
                turns_per_unit(units, column, axes[column].modes)
            }),
            stride: strides[along] as u64,
            cells: tiling.shape.cells[along] as u32,
            width: tiling.shape.widths[along] as u32,
            step: tiling.steps[along] as u32,
            boxes: tiling.boxes(along) as u32,
            column: column.map_or(MISSING, |column| column as u32),
            is_transformed: transformed.is_some().into(),
            band: tiling.band as u32,
            padding: 0,
        }
    })
}

fn turns_per_unit(units: &Units, column: usize, modes: usize) -> [u64; TURN_WORDS] {
    match units {
        Units::RadiansPerPixel => {
            let mut words = [0; TURN_WORDS];
            words[WHOLE_TURN_WORDS..].copy_from_slice(&ONE_RADIAN);
            words
        }
        Units::CyclesPerPixel => quotient(1.0, 1),
        _ => quotient(units.field_of_view(column), modes),
    }
}

/// Long division of a positive number.
fn quotient(numerator: f64, denominator: usize) -> [u64; TURN_WORDS] {
    let (mantissa, exponent, _) = num_traits::Float::integer_decode(numerator);
    let bit = (64 * (TURN_WORDS - WHOLE_TURN_WORDS) as i16 + exponent) as usize;
    let (last, shifted) = (
        TURN_WORDS - 1 - bit / 64,
        u128::from(mantissa) << (bit % 64),
    );
    let mut words = [0; TURN_WORDS];
    [words[last - 1], words[last]] = [(shifted >> 64) as u64, shifted as u64];
    let mut remainder = 0;
    words.map(|word| {
        let dividend = remainder << 64 | u128::from(word);
        remainder = dividend % denominator as u128;
        (dividend / denominator as u128) as u64
    })
}
