//! Against PyNUFFT's own output, which `tests/fixtures/pynufft_fixture.py` records.

use larmor::ndarray::{Array1, Array2, ArrayD};
use larmor::{Complex, Interpolator, Nufft};

use super::measure::*;
use crate::support::devices;

const FIXTURE: &[u8] = include_bytes!("../../fixtures/pynufft.bin");
const SHAPES: [&[usize]; 3] = [&[22, 20], &[21, 20], &[41]];
const COUNT: usize = 100;

/// Each side is about 5e-6 from the direct sum.
const AGREEMENT: f64 = 1.5e-5;

fn complex(reals: &mut impl Iterator<Item = f32>, shape: &[usize]) -> ArrayD<Complex<f32>> {
    ArrayD::from_shape_simple_fn(shape, || {
        Complex::new(reals.next().unwrap(), reals.next().unwrap())
    })
}

#[test]
fn sweep_of_even_and_odd_sizes_agrees_after_conversion() {
    let mut reals = FIXTURE
        .as_chunks()
        .0
        .iter()
        .map(|&bytes| f32::from_le_bytes(bytes));
    for shape in SHAPES {
        let points =
            Array2::from_shape_simple_fn((COUNT, shape.len()), || f64::from(reals.next().unwrap()));
        let [image, forward, samples, adjoint] =
            [shape, &[COUNT], &[COUNT], shape].map(|shape| complex(&mut reals, shape));
        let grid = Vec::from_iter(shape.iter().map(|length| 2 * length));

        // PyNUFFT centres an odd axis half a pixel later, and divides its adjoint by the cells.
        let half_pixels = Array1::from_iter(shape.iter().map(|length| (length % 2) as f64 / 2.0));
        let shift = points
            .dot(&half_pixels)
            .mapv(|phase| Complex::cis(phase as f32));
        let cells = grid.iter().product::<usize>() as f32;
        let (forward, samples) = (forward / &shift, samples / &shift);
        let adjoint = adjoint.mapv(|pixel| pixel * cells);

        let k = radians(&points);
        let builder = Nufft::builder(shape, &k)
            .grid(&grid)
            .widths(&vec![6; shape.len()]);
        let builder = builder.interpolator(Interpolator::MinMax);
        for device in devices() {
            let nufft = builder.build(device).unwrap();
            let distances = [
                distance(&nufft.forward(&image).unwrap(), &forward),
                distance(&nufft.adjoint(&samples).unwrap(), &adjoint),
            ];
            assert_below(distances, AGREEMENT, &nufft, "PyNUFFT's input");
        }
    }
    assert_eq!(reals.next(), None);
}
