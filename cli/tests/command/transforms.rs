//! `larmor nufft` against the direct sum.

use larmor::ndarray::{Array2, Axis, s};
use larmor::num_complex::Complex64;
use larmor::{Trajectory, Units, direct};

use crate::*;

fn noise(shape: &[usize]) -> ArrayD<Complex64> {
    let mut random = fastrand::Rng::with_seed(shape.len() as u64);
    ArrayD::from_shape_simple_fn(shape, || {
        Complex64::new(random.f64() - 0.5, random.f64() - 0.5)
    })
}

fn narrowed(array: &ArrayD<Complex64>) -> ArrayD<Complex32> {
    array.mapv(|z| Complex32::new(z.re as f32, z.im as f32))
}

#[test]
fn each_direction_matches_in_the_precision_of_its_input() {
    let folder = Folder::new();
    for (shape, text) in [
        (&[17][..], "17"),
        (&[5, 5], "5x5"),
        (&[6, 1], "6x1"),
        (&[4, 7, 3], "4x7x3"),
    ] {
        let points = Array2::from_shape_fn((200, shape.len()), |(at, axis)| {
            ((at * (axis + 2)) as f64).sin() * 9.0
        });
        let k = Trajectory::new(&points, Units::RadiansPerPixel).unwrap();
        folder.write("k.npy", &points);
        for batch in [&[][..], &[1], &[5]] {
            let images = noise(&[batch, shape].concat());
            let samples = direct::forward(shape, &k, &images).unwrap();
            let normal = direct::adjoint(shape, &k, &samples).unwrap();
            for (direction, input, exact) in [
                ("forward", &images, &samples),
                ("adjoint", &samples, &normal),
                ("normal", &images, &normal),
            ] {
                let line =
                    format!("nufft {direction} x.npy -t k.npy --units radians --shape {text}");
                folder.write("x.npy", &narrowed(input));
                assert_close(&folder.result(&line), &narrowed(exact), 3e-4);
                assert!(
                    !io::Input::open(folder.path("result.npy"))
                        .unwrap()
                        .variables()[0]
                        .needs_f64()
                );

                folder.write("x.npy", input);
                folder.run(&format!("{line} --tol 1e-12 -o y.npy"));
                let error = io::read::<Complex64>(folder.path("y.npy")).unwrap() - exact;
                assert!(
                    error.mapv(|z| z.norm_sqr()).sum() < 1e-23 * exact.mapv(|z| z.norm_sqr()).sum()
                );
            }
        }
    }
}

#[test]
fn a_cfl_has_barts_axes() {
    let folder = Folder::with_scan();
    let images = folder.result("nufft adjoint data.npy -t k.npy --units cycles-per-fov");
    assert_eq!(images.shape(), [COILS, SIDE, SIDE]);
    folder.run("nufft adjoint ksp -t traj -o images");
    assert_close(
        &folder.read("images"),
        &images
            .view()
            .permuted_axes(vec![1, 2, 0])
            .insert_axis(Axis(2))
            .to_owned(),
        2e-4,
    );

    let samples = folder.result("nufft forward images -t k.npy --units cycles-per-fov");
    assert_eq!(samples.shape(), [COILS, SPOKES, READOUT]);
    folder.run("nufft forward images -t traj -o samples");
    assert_close(
        &folder
            .read("samples")
            .slice(s![0, .., .., ..])
            .t()
            .to_owned()
            .into_dyn(),
        &samples,
        2e-4,
    );
}

#[test]
fn no_samples_give_a_zero_image() {
    let folder = Folder::new();
    folder.write("k.npy", &Array2::<f64>::zeros((0, 2)));
    folder.write("y.npy", &noise(&[0]));
    assert_eq!(
        folder.result("nufft adjoint y.npy -t k.npy --units radians --shape 3x4"),
        ArrayD::zeros(vec![3, 4])
    );
}
