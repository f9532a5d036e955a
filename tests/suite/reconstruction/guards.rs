//! The one call checks units and shape as the command does.

use std::f64::consts::TAU;

use larmor::mri::{self, Method, Phantom, Reconstruction};
use larmor::ndarray::{Array2, Axis};
use larmor::num_complex::Complex32;
use larmor::{Hint, HintValue, Topic, Trajectory, Units};

use super::*;

const SHAPE: [usize; 2] = [32, 32];
const SPOKES: usize = 51;
const READOUT: usize = 64;

fn scan() -> Result<(Trajectory, Array2<Complex32>)> {
    let k = mri::golden_angle(SPOKES, READOUT)?;
    let samples = Phantom::new(&SHAPE, 3)?.samples(&k)?;
    Ok((k, samples))
}

fn gridded(shape: &[usize], k: &Trajectory, samples: &ArrayD<Complex32>) -> Result<Exact> {
    let mut job = Reconstruction::new(shape, k).method(Method::Gridding);
    Ok(widen(job.run(samples, &Device::cpu())?.image()))
}

#[test]
fn units_that_cannot_be_right_are_refused_with_the_likely_ones() -> Result<()> {
    let (k, samples) = scan()?;
    for (factor, units, likely) in [
        (1.0 / TAU, Units::RadiansPerPixel, "cycles-per-pixel"),
        (32.0 / TAU, Units::RadiansPerPixel, "cycles-per-fov"),
        (1.0, Units::CyclesPerPixel, "radians"),
        (1.0, Units::CyclesPerFov, "radians"),
    ] {
        let wrong = Trajectory::new(&(&k.points() * factor), units)?;
        let Err(Error::Refused(message)) = gridded(&SHAPE, &wrong, &samples.clone().into_dyn())
        else {
            panic!("{likely} passed for other units");
        };
        let advice = message.advice().next().unwrap();
        assert_eq!(advice.hint, Hint::Units);
        assert_eq!(advice.value, Some(HintValue::Word(likely.into())));
    }
    Ok(())
}

#[test]
fn a_calibration_scan_of_the_centre_alone_is_not_taken_for_other_units() -> Result<()> {
    let points = mri::golden_angle(SPOKES, 48)?.points().to_owned() * (24.0 / 256.0);
    let k = Trajectory::new(&points, Units::RadiansPerPixel)?;
    let samples = Phantom::new(&[256, 256], 2)?.samples::<f32>(&k)?;
    assert!(norm(&gridded(&[256, 256], &k, &samples.into_dyn())?) > 0.0);
    Ok(())
}

#[test]
fn samples_beyond_the_shape_are_left_out_and_do_not_fold_back() -> Result<()> {
    let (k, samples) = scan()?;
    let cycles = &k.points() * (32.0 / TAU);
    let k = Trajectory::new(&cycles, Units::CyclesPerFov)?;
    let is_inside = |&sample: &usize| cycles.row(sample).iter().all(|k| k.abs() <= 10.5);
    let inside: Vec<_> = (0..k.len()).filter(is_inside).collect();
    let fewer = Trajectory::new(&cycles.select(Axis(0), &inside), Units::CyclesPerFov)?;

    let result = Reconstruction::new(&[20, 20], &k).run(&samples, &Device::cpu())?;
    let expected = Reconstruction::new(&[20, 20], &fewer)
        .run(&samples.select(Axis(1), &inside), &Device::cpu())?;
    assert_eq!(result.image(), expected.image());
    assert_eq!(result.weights()?.len(), k.len());
    assert_eq!(
        result.weights()?.select(Axis(0), &inside),
        expected.weights()?
    );
    let warning = result.notes().iter().find(|note| note.is_warning).unwrap();
    assert_eq!(warning.topic, Topic::Samples);
    Ok(())
}

#[test]
fn radians_from_zero_to_a_whole_turn_are_one_period() -> Result<()> {
    let (k, samples) = scan()?;
    let turned = Trajectory::new(&k.points().mapv(|k| k.rem_euclid(TAU)), k.units().clone())?;
    let samples = samples.into_dyn();
    let (actual, expected) = (
        gridded(&SHAPE, &turned, &samples)?,
        gridded(&SHAPE, &k, &samples)?,
    );
    assert!(distance(&actual, &expected) < 1e-3);
    Ok(())
}

#[test]
fn points_and_samples_may_have_several_axes() -> Result<()> {
    let (flat_k, flat) = scan()?;
    let points = flat_k
        .points()
        .into_shape_with_order((SPOKES, READOUT, 2))
        .unwrap();
    let k = Trajectory::new(points, Units::RadiansPerPixel)?;
    let shaped = |shape: &[usize]| flat.clone().into_shape_with_order(shape).unwrap();
    let (by_spoke, flat_samples) = (shaped(&[3, SPOKES, READOUT]), shaped(&[3, k.len()]));

    let expected = gridded(&SHAPE, &flat_k, &flat_samples)?;
    for (k, samples) in [(&k, &by_spoke), (&k, &flat_samples), (&flat_k, &by_spoke)] {
        assert_eq!(gridded(&SHAPE, k, samples)?, expected);
    }
    let one_coil = by_spoke.index_axis(Axis(0), 0).to_owned();
    assert_eq!(gridded(&SHAPE, &k, &one_coil)?.shape(), SHAPE);
    assert_names(
        gridded(&SHAPE, &k, &shaped(&[3, READOUT, SPOKES])),
        "samples",
    );
    Ok(())
}
