//! A trajectory as a picture.

use larmor::ndarray::{Array2, ArrayView2};

const SIDE: usize = 768;
const MARGIN: usize = 8;
const AXIS_LEVEL: f32 = 0.25;

/// Dots on a square for each pair of axes, side by side and to one scale. The lower axis runs down.
pub fn draw(points: ArrayView2<'_, f64>) -> Array2<f32> {
    let pairs = &[[0, 1], [0, 2], [1, 2]][..if points.ncols() < 3 { 1 } else { 3 }];
    let reach = points.fold(f64::MIN_POSITIVE, |reach, k| reach.max(k.abs()));
    let pixel =
        |k: f64| ((SIDE / 2) as f64 + k / reach * (SIDE / 2 - MARGIN) as f64).round() as usize;
    let mut counts = Array2::<f32>::zeros((SIDE, SIDE * pairs.len()));
    for point in points.outer_iter() {
        for (panel, pair) in pairs.iter().enumerate() {
            let [down, across] = pair.map(|axis| pixel(*point.get(axis).unwrap_or(&0.0)));
            counts[[down, panel * SIDE + across]] += 1.0;
        }
    }
    // A crowded centre must not hide the lone samples.
    let level = |((down, across), &count): ((usize, usize), &f32)| match count {
        0.0 if down == SIDE / 2 || across % SIDE == SIDE / 2 => AXIS_LEVEL,
        0.0 => 0.0,
        _ => 1.0 - 0.4 / count.sqrt(),
    };
    Array2::from_shape_fn(counts.dim(), |index| level((index, &counts[index])))
}
