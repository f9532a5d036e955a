//! Extreme arguments for transforms.

use larmor::ndarray::{Array, Array2, ArrayD, Dimension, Ix1, Ix2};
use larmor::{
    DifferentiableNufft, Interpolator, Normal, Nufft, NufftBuilder, Pell, Trajectory, Type3, Units,
    direct,
};

use super::draw::{Draw, sweep};

/// The sizes that are usual in one draw.
struct Sizes {
    shape: Vec<usize>,
    samples: usize,
    batch: usize,
}

impl Sizes {
    fn draw(draw: &mut Draw) -> Self {
        let axes = draw.rng.usize(1..=3);
        Self {
            shape: Vec::from_iter((0..axes).map(|_| draw.rng.usize(1..6))),
            samples: draw.pick(&[7, 0, 1, 70]),
            batch: draw.rng.usize(1..4),
        }
    }

    fn images(&self) -> Vec<usize> {
        [&[self.batch], &self.shape[..]].concat()
    }

    fn values(&self) -> [usize; 2] {
        [self.batch, self.samples]
    }

    fn points(&self) -> [usize; 2] {
        [self.samples, self.shape.len()]
    }
}

/// An empty array in place of one with another number of axes.
fn fixed<D: Dimension, E: Default>(values: ArrayD<E>) -> Array<E, D> {
    values.into_dimensionality().unwrap_or_default()
}

fn sometimes<B>(draw: &mut Draw, builder: B, set: impl FnOnce(B, &mut Draw) -> B) -> B {
    match draw.rng.u8(..4) {
        0 => set(builder, draw),
        _ => builder,
    }
}

fn tolerance(draw: &mut Draw) -> f64 {
    let usual = draw.pick(&[1e-2, 0.999, 1e-6]);
    draw.number(usual)
}

/// In `f64`, whose range is what overflows a phase. Zeros are indices too.
fn points(draw: &mut Draw, usual: [usize; 2]) -> Array2<f64> {
    let scale = draw.pick(&[1.0, 0.0, 5e-324, 1e-150, 1e15, 1e150, f64::MAX]);
    fixed::<Ix2, _>(draw.reals(&usual)).mapv(|value| scale * f64::from(value))
}

fn units(draw: &mut Draw, sizes: &Sizes) -> Units {
    let axes = draw.small_shape(&sizes.shape).into_iter();
    let metres = draw.pick(&[0.2, 5e-324, f64::MAX]);
    let field_of_view = axes.map(|_| draw.number(metres)).collect();
    match draw.rng.u8(..4) {
        0 => Units::RadiansPerPixel,
        1 => Units::CyclesPerPixel,
        2 => Units::CyclesPerFov,
        _ => Units::CyclesPerMetre { field_of_view },
    }
}

fn trajectory(draw: &mut Draw, sizes: &Sizes) -> Option<Trajectory> {
    let k = draw.call("Trajectory::new", |d| {
        Trajectory::new(&points(d, sizes.points()), units(d, sizes))
    })?;
    assert_eq!(k.points().dim(), (k.len(), k.ndim()));
    assert_eq!(k.is_empty(), k.points().is_empty());
    Some(k)
}

fn builder<'a>(draw: &mut Draw, sizes: &Sizes, k: &'a Trajectory) -> NufftBuilder<'a, f32> {
    let grid = Vec::from_iter(
        sizes
            .shape
            .iter()
            .map(|length| length + draw.rng.usize(..12)),
    );
    let widths = Vec::from_iter(sizes.shape.iter().map(|_| draw.pick(&[4, 1, 16, 17])));
    let mut builder = Nufft::builder(&draw.shape(&sizes.shape), k)
        .tolerance(tolerance(draw))
        .batch(draw.count(sizes.batch))
        .reproducible(draw.rng.bool());
    builder = sometimes(draw, builder, |b, d| b.grid(&d.shape(&grid)));
    builder = sometimes(draw, builder, |b, d| b.widths(&d.shape(&widths)));
    builder = sometimes(draw, builder, |b, d| b.oversampling(1.0 + d.number(0.5)));
    builder = sometimes(draw, builder, |b, _| b.interpolator(Interpolator::MinMax));
    match k.points().iter().all(|&value| value == 0.0) {
        true => builder.untransformed(&[draw.count(0)]),
        false => builder,
    }
}

fn nufft(draw: &mut Draw, sizes: &Sizes, k: &Trajectory) -> Option<Nufft<f32>> {
    let (builder, x, y) = (builder(draw, sizes, k), &sizes.images(), &sizes.values());
    draw.call("needed_bytes", |d| builder.needed_bytes(&d.device));
    let mut plan = draw.call("Nufft::build", |d| builder.build(&d.device))?;
    assert!(plan.estimated_error() > 0.0, "{plan:?}");
    assert!(
        plan.corrections()
            .iter()
            .map(|factors| factors.len())
            .eq(plan.shape().to_vec())
    );
    if let Some(k) = trajectory(draw, sizes) {
        draw.call("set_points", |_| plan.set_points(&k));
    }
    draw.call("forward", |d| plan.forward(&d.values(x)));
    draw.call("adjoint", |d| plan.adjoint(&d.values(y)));
    draw.call("set_device_points", |d| {
        plan.set_device_points(&d.device_reals(&sizes.points())?, &units(d, sizes))
    });
    draw.call("forward_into", |d| {
        plan.forward_into(&d.device_values(x)?, &mut d.device_values(y)?)
    });
    draw.call("adjoint_into", |d| {
        plan.adjoint_into(&d.device_values(y)?, &mut d.device_values(x)?)
    });
    Some(plan)
}

fn derivatives(draw: &mut Draw, sizes: &Sizes, nufft: Nufft<f32>) -> Option<()> {
    let (x, y, p) = (&sizes.images(), &sizes.values(), &sizes.points());
    let mut plan = draw.call("DifferentiableNufft::new", |_| {
        DifferentiableNufft::new(nufft)
    })?;
    if let Some(k) = trajectory(draw, sizes) {
        draw.call("DifferentiableNufft::set_points", |_| plan.set_points(&k));
    }
    draw.call("DifferentiableNufft::set_device_points", |d| {
        plan.set_device_points(&d.device_reals(p)?, &units(d, sizes))
    });
    draw.call("forward_gradient", |d| {
        plan.forward_gradient(
            &d.device_values(x)?,
            &d.device_values(y)?,
            &mut d.device_reals(p)?,
        )
    });
    draw.call("adjoint_gradient", |d| {
        plan.adjoint_gradient(
            &d.device_values(y)?,
            &d.device_values(x)?,
            &mut d.device_reals(p)?,
        )
    });
    draw.call("forward_derivative", |d| {
        plan.forward_derivative(
            &d.device_values(x)?,
            &d.device_reals(p)?,
            &mut d.device_values(y)?,
        )
    });
    draw.call("adjoint_derivative", |d| {
        plan.adjoint_derivative(
            &d.device_values(y)?,
            &d.device_reals(p)?,
            &mut d.device_values(x)?,
        )
    })
}

fn normal(draw: &mut Draw, sizes: &Sizes, k: &Trajectory) -> Option<()> {
    let (weights, maps) = (
        fixed::<Ix1, _>(draw.reals(&[sizes.samples])),
        draw.values(&sizes.images()),
    );
    let mut builder = Normal::builder(&draw.shape(&sizes.shape), k)
        .tolerance(tolerance(draw))
        .reproducible(draw.rng.bool());
    builder = sometimes(draw, builder, |b, _| b.weights(&weights));
    builder = sometimes(draw, builder, |b, _| b.half_precision(true));
    builder = sometimes(draw, builder, |b, d| b.toeplitz(d.rng.bool()));
    let (builder, x) = match draw.rng.bool() {
        true => (builder.maps(&maps), &sizes.shape),
        false => (builder.batch(draw.count(sizes.batch)), &sizes.images()),
    };
    let plan = draw.call("Normal::build", |d| builder.build(&d.device))?;
    draw.call("apply", |d| plan.apply(&d.values(x)));
    draw.call("apply_into", |d| {
        plan.apply_into(&d.device_values(x)?, &mut d.device_values(x)?)
    })
}

fn pell(draw: &mut Draw, sizes: &Sizes) -> Option<()> {
    let (x, y) = (&sizes.images(), &sizes.values());
    let starts = fixed::<Ix2, _>(ArrayD::from_elem(
        draw.small_shape(&sizes.points()),
        draw.count(0),
    ));
    let weights = Vec::from_iter(draw.small_shape(&sizes.shape).iter().map(|_| {
        let width = draw.pick(&[2, 1, 16, 17]);
        fixed::<Ix2, _>(draw.values(&[sizes.samples, width]))
    }));
    let weights = Vec::from_iter(weights.iter().map(|axis| axis.view()));
    let builder = Pell::builder(&draw.shape(&sizes.shape), &starts, &weights)
        .batch(draw.count(sizes.batch))
        .reproducible(draw.rng.bool());
    let plan = draw.call("Pell::build", |d| builder.build(&d.device))?;
    draw.call("spmv", |d| plan.spmv(&d.values(x)));
    draw.call("spmvh", |d| plan.spmvh(&d.values(y)));
    draw.call("spmv_into", |d| {
        plan.spmv_into(&d.device_values(x)?, &mut d.device_values(y)?)
    });
    draw.call("spmvh_into", |d| {
        plan.spmvh_into(&d.device_values(y)?, &mut d.device_values(x)?)
    })
}

fn type3(draw: &mut Draw, sizes: &Sizes) -> Option<()> {
    let (x, y) = (&[sizes.batch, 3], &sizes.values());
    let (p, k) = (
        &points(draw, [3, sizes.shape.len()]),
        &points(draw, sizes.points()),
    );
    draw.call("type3_forward", |d| {
        direct::type3_forward(p, k, &d.values(x))
    });
    draw.call("type3_adjoint", |d| {
        direct::type3_adjoint(p, k, &d.values(y))
    });
    let builder = Type3::builder(p, k)
        .tolerance(tolerance(draw))
        .batch(draw.count(sizes.batch))
        .reproducible(draw.rng.bool());
    let plan = draw.call("Type3::build", |d| builder.build(&d.device))?;
    draw.call("Type3::forward", |d| plan.forward(&d.values(x)));
    draw.call("Type3::adjoint", |d| plan.adjoint(&d.values(y)));
    draw.call("Type3::forward_into", |d| {
        plan.forward_into(&d.device_values(x)?, &mut d.device_values(y)?)
    });
    draw.call("Type3::adjoint_into", |d| {
        plan.adjoint_into(&d.device_values(y)?, &mut d.device_values(x)?)
    })
}

fn direct_sums(draw: &mut Draw, sizes: &Sizes, k: &Trajectory) {
    draw.call("direct::forward", |d| {
        direct::forward(&d.shape(&sizes.shape), k, &d.values(&sizes.images()))
    });
    // No device's limit holds this result, and a host may have room for 2³³ pixels.
    let mut shape = draw.small_shape(&sizes.shape);
    let factor = draw.pick(&[1, 1 << 50, usize::MAX]);
    shape
        .iter_mut()
        .for_each(|length| *length = length.saturating_mul(factor));
    draw.call("direct::adjoint", |d| {
        direct::adjoint(&shape, k, &d.values(&sizes.values()))
    });
    let (samples, pixels) = (
        fixed::<Ix1, _>(draw.values(&[sizes.samples])),
        [draw.count(0)],
    );
    draw.call("adjoint_at", |d| {
        direct::adjoint_at(&d.shape(&sizes.shape), k, &samples, &pixels)
    });
}

#[test]
fn a_sweep_of_transforms_never_panics() {
    sweep(400, |draw| {
        let sizes = &Sizes::draw(draw);
        pell(draw, sizes);
        // It takes the longest to plan.
        if draw.rng.u8(..4) == 0 {
            type3(draw, sizes);
        }
        if let Some(k) = &trajectory(draw, sizes) {
            direct_sums(draw, sizes, k);
            normal(draw, sizes, k);
            nufft(draw, sizes, k).and_then(|plan| derivatives(draw, sizes, plan));
        }
    });
}
