//! The Rust code of `docs/`, word for word, with the inputs that the pages leave out.

mod links;

use std::fs;
use std::path::{Path, PathBuf};

use larmor::linalg::{
    Adjoint, Composition, Csr, Ilu, Operator, Qr, Scaled, Schedule, SparseMatrix, Sum,
};
use larmor::mri::{
    self, Encoding, FieldMap, Frames, GradientDelays, OffResonance, Phantom, Reconstruction, Sense,
    StackedNufft, Unwarp,
};
use larmor::ndarray::{Array1, Array2, ArrayD, arr1, arr2};
use larmor::num_complex::Complex32;
use larmor::solve::{Cg, Fista, TotalVariation};
use larmor::{Device, DeviceArray, DifferentiableNufft, Normal, Nufft, Result, Type3};

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

/// Without comments, and without the spaces and commas that rustfmt changes.
fn bare(code: &str) -> String {
    let lines = code.lines().flat_map(|line| line.split("//").next());
    (lines.flat_map(str::chars))
        .filter(|&letter| !letter.is_whitespace() && letter != ',')
        .collect()
}

fn pages(folder: &str) -> std::io::Result<Vec<PathBuf>> {
    let mut pages = Vec::new();
    for entry in fs::read_dir(Path::new(ROOT).join(folder))? {
        let path = entry?.path();
        if path.extension().is_some_and(|extension| extension == "md") {
            pages.push(path);
        }
    }
    Ok(pages)
}

#[test]
fn every_block_of_the_manual_is_here() -> std::io::Result<()> {
    let (here, mut blocks) = (bare(include_str!("main.rs")), 0);
    for page in pages("docs")? {
        for rest in fs::read_to_string(&page)?.split("```rust").skip(1) {
            let block = rest.split("```").next().unwrap();
            assert!(here.contains(&bare(block)), "{page:?}: {block}");
            blocks += 1;
        }
    }
    assert!(blocks > 0);
    Ok(())
}

fn ones(shape: &[usize]) -> ArrayD<Complex32> {
    ArrayD::from_elem(shape, Complex32::ONE)
}

fn distance(a: &ArrayD<Complex32>, b: &ArrayD<Complex32>) -> f32 {
    let norm = |x: &ArrayD<Complex32>| x.mapv(|z| z.norm_sqr()).sum().sqrt();
    norm(&(a - b)) / norm(b)
}

#[test]
fn arrays() -> Result<()> {
    let array = |shape: &[usize]| DeviceArray::from_host(&Device::cpu(), &ones(shape));
    let (maps, image) = (array(&[8, 256, 256])?, array(&[256, 256])?);
    let (mut coils, mut residual) = (maps.zeros_like()?, image.try_clone()?);
    let (step, direction) = (0.5f32, image.try_clone()?);

    coils.assign_distributed(&maps, &image)?;
    residual.axpy(-step, &direction)?;
    let size = residual.norm()?;

    assert_eq!((size, coils.to_host()?), (128.0, maps.to_host()?));
    Ok(())
}

#[test]
fn a_stream_of_frames() -> Result<()> {
    let (device, shape, trajectory) = (Device::cpu(), [16, 16], mri::golden_angle(21, 32)?);
    let first = Phantom::new(&shape, 2)?.samples::<f32>(&trajectory)?;
    let (frames, mut images) = ([first.clone(), first * 2.0], Vec::new());

    let mut stream = Reconstruction::new(&shape, &trajectory).prepare(&frames[0], &device)?;
    for samples in &frames {
        images.push(stream.run(samples)?.into_image());
    }

    assert!(distance(&images[1], &(&images[0] * 2.0)) < 1e-3);
    Ok(())
}

#[test]
fn delays() -> Result<()> {
    let (nominal, readout) = (mri::golden_angle(40, 128)?, 128);
    let planted = GradientDelays::new([0.4, -0.2], 0.1)?.apply(&nominal, readout)?;
    let samples = Phantom::new(&[64, 64], 8)?.samples::<f32>(&planted)?;
    let samples = DeviceArray::from_host(&Device::cpu(), &samples)?;

    let delays = GradientDelays::estimate(&nominal, readout, &samples)?;
    let real = delays.apply(&nominal, readout)?;

    let misfit = |k: &larmor::Trajectory| (&k.points() - &planted.points()).abs().sum();
    assert!(misfit(&real) < 0.2 * misfit(&nominal));
    Ok(())
}

#[test]
fn derivatives() -> Result<()> {
    let (device, shape, k) = (Device::cpu(), [16, 16], mri::golden_angle(9, 32)?);
    let x = DeviceArray::from_host(&device, &Phantom::new(&shape, 8)?.maps::<f32>()?)?;
    let y = DeviceArray::zeros(&device, &[8, k.len()])?;
    let mut points = DeviceArray::from_host(&device, &k.points().mapv(|x| x as f32))?;
    let (mut residual, mut gradient) = (y.zeros_like()?, points.zeros_like()?);
    let step = 1e-10f32;

    let mut plan =
        DifferentiableNufft::new(Nufft::<f32>::builder(&shape, &k).batch(8).build(&device)?)?;
    plan.nufft().forward_into(&x, &mut residual)?;
    residual.axpy(-1.0, &y)?;
    plan.forward_gradient(&x, &residual, &mut gradient)?;
    points.axpy(-step, &gradient)?;
    plan.set_device_points(&points, k.units())?;

    let before = residual.norm()?;
    plan.nufft().forward_into(&x, &mut residual)?;
    assert!(residual.norm()? < before);
    Ok(())
}

#[test]
fn distortion() -> Result<()> {
    let (device, shape, echo_spacing) = (Device::cpu(), [16, 16], 1e-3);
    let first = ones(&shape);
    let second = &first * Complex32::cis(-std::f32::consts::TAU * 20.0 * 1e-3);
    let (axis, readout_time) = (0, 0.05);
    let line = |centre| ArrayD::from_shape_fn(&shape[..], |at| f32::from(at[0] == centre));
    let (up, down) = (line(9), line(7));

    let field = FieldMap::new(&shape, echo_spacing).run(&first, &second, &device)?;
    let image = Unwarp::new(axis, readout_time).run(&up, &down, &field, &device)?;

    assert!((field[[8, 8]] - 20.0).abs() < 0.01);
    assert!(image[[8, 8]] > 0.9, "{}", image[[8, 8]]);
    Ok(())
}

#[test]
fn dynamic() -> Result<()> {
    let (device, shape, readout) = (Device::cpu(), [32, 32], 64);
    let k = mri::golden_angle(52, readout)?;
    let samples = Phantom::new(&shape, 4)?.samples::<f32>(&k)?;

    let frames = Frames::consecutive(k.len(), 13 * readout)?;
    let movie = Reconstruction::new(&shape, &k)
        .frames(&frames)
        .run(&samples, &device)?;

    assert_eq!(movie.image().shape(), [4, 32, 32]);
    Ok(())
}

/// Tests share their working folder, so all enter the same one, and use other names in it.
#[cfg(feature = "io")]
fn enter_folder_with(files: [(&str, &str); 2]) -> std::io::Result<()> {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("manual");
    fs::create_dir_all(&folder)?;
    std::env::set_current_dir(folder)?;
    for (source, name) in files {
        fs::copy(Path::new(ROOT).join(source), name)?;
    }
    Ok(())
}

#[test]
#[cfg(feature = "io")]
fn formats() -> anyhow::Result<()> {
    use larmor::io;

    enter_folder_with([
        ("tests/fixtures/files/v7.mat", "scan.mat"),
        ("tests/fixtures/files/ismrmrd.h5", "meas.h5"),
    ])?;
    let image = arr2(&[[1.0f32, 2.0], [3.0, 4.0]]).into_dyn();

    let samples = io::read::<Complex32>("scan.mat:cube")?;
    io::write("image.nii.gz", &image)?;
    let scan = io::Input::open("meas.h5")?.ismrmrd()?;

    assert_eq!((samples.ndim(), scan.trajectory_name()), (3, "radial"));
    assert!(io::read::<f32>("image.nii.gz")?.iter().eq(&image));
    scans()
}

/// Reads the file that [`formats`] has copied.
#[cfg(feature = "io")]
fn scans() -> anyhow::Result<()> {
    use larmor::scan::{Hints, Scan, Settings};
    use larmor::{Error, Hint, io};

    let (device, k) = (Device::cpu(), mri::golden_angle(5, 32)?);
    io::write("k.npy", &k.points())?;
    io::write("data.npy", &Phantom::new(&[16, 16], 2)?.samples::<f32>(&k)?)?;

    let scan = Scan::open("meas.h5", &Hints::default())?;
    let images = scan.reconstruct(&Settings::default(), &device)?;
    images.write("t2.nii.gz")?;

    let doubt = Scan::open(
        "data.npy",
        &Hints {
            trajectory: Some("k.npy".into()),
            ..Hints::default()
        },
    );
    if let Err(Error::Refused(message)) = &doubt {
        assert!(message.advice().any(|advice| advice.hint == Hint::Units));
    }

    assert!(matches!(doubt, Err(Error::Refused(_))));
    assert_eq!(io::read::<f32>("t2.nii.gz")?.shape(), [4, 4, 2]);
    Ok(())
}

#[test]
fn sparse_matrices() -> Result<()> {
    let (device, [rows, columns]) = (Device::cpu(), [2, 2]);
    let (indptr, indices, data) = ([0, 2, 4], [0, 1, 0, 1], [2.0, 1.0, 1.0, 2.0]);
    let b = DeviceArray::from_host(&device, &arr1(&[3.0, 3.0]))?;
    let mut x = b.zeros_like()?;

    let matrix = SparseMatrix::new([rows, columns], &indptr, &indices, &data)?;
    let a = Csr::<f32>::new(&device, &matrix)?;
    let ilu = Ilu::new(&device, &matrix, Schedule::Colours)?;
    Cg::new(&a).preconditioner(&ilu).solve(&b, &mut x)?;

    assert!(x.to_host()?.iter().all(|x| (x - 1.0).abs() < 1e-5));
    let (mut y, d_inverse) = (b, ilu);
    let (b, c) = (Csr::new(&device, &matrix)?, Csr::new(&device, &matrix)?);

    let correction = Composition::new(Adjoint::new(c), Composition::new(d_inverse, b)?)?;
    let system = Sum::new(a, Scaled::new(correction, -1.0))?;

    system.forward_into(&x, &mut y)?;
    assert!(y.norm()? < 1e-5);
    Ok(())
}

#[test]
fn batched_least_squares() -> Result<()> {
    let device = Device::cpu();
    let k = DeviceArray::from_host(&device, &Array2::<f32>::eye(3))?;
    let (s, lambda) = (k.try_clone()?, 1.0);
    let y = DeviceArray::from_host(&device, &arr1(&[2.0; 3]))?;
    let mut x = y.zeros_like()?;

    let qr = Qr::regularised(&k, &s, lambda)?;
    qr.solve_into(&y, &mut x)?;
    let doubtful = Vec::from_iter(qr.deficient());

    assert!(doubtful.is_empty() && x.to_host()?.iter().all(|x| (x - 1.0).abs() < 1e-5));
    Ok(())
}

#[test]
fn normal_and_solvers() -> Result<()> {
    let (device, trajectory) = (Device::cpu(), mri::golden_angle(55, 512)?);
    let phantom = Phantom::new(&[256, 256], 2)?;
    let (maps, image) = (phantom.maps()?, phantom.image()?);
    let density = Array1::from_elem(trajectory.len(), 1e-6);
    let x = DeviceArray::from_host(&device, &image)?;
    let mut out = x.zeros_like()?;

    let normal = Normal::<f32>::builder(&[256, 256], &trajectory)
        .weights(&density)
        .maps(&maps)
        .build(&device)?;
    let result = normal.apply(&image)?;
    normal.apply_into(&x, &mut out)?;

    assert!(distance(&out.to_host()?, &result) < 1e-5);
    let nufft = (Nufft::builder(&[256, 256], &trajectory).batch(2)).build(&device)?;
    let samples = DeviceArray::from_host(&device, &phantom.samples(&trajectory)?)?;
    let density = mri::Density::new(&[256, 256], &trajectory).weights(&device)?;

    let sense = Sense::new(nufft, &maps)?;
    let mut image = DeviceArray::zeros(&device, &[256, 256])?;
    let report = Fista::new(&sense, TotalVariation::isotropic(0.01))
        .weights(&density)
        .iterations(50)
        .solve(&samples, &mut image)?;

    assert!(report.iterations() > 1 && distance(&image.to_host()?, &x.to_host()?) < 0.3);
    Ok(())
}

#[test]
fn off_resonance() -> Result<()> {
    let (device, shape, k) = (Device::cpu(), [32, 32], mri::golden_angle(52, 64)?);
    let phantom = Phantom::new(&shape, 4)?;
    let (samples, maps) = (phantom.samples::<f32>(&k)?, phantom.maps::<f32>()?);
    let field = Array2::from_shape_fn(shape, |(row, _)| row as f32);
    let r2_star = Array2::from_elem(shape, 10.0);
    let times = Array1::from_shape_fn(k.len(), |sample| (sample % 64) as f64 * 1e-4);

    let model = OffResonance::new(&field, &times)?.with_decay(&r2_star)?;
    let result = Reconstruction::new(&shape, &k)
        .off_resonance(&model)
        .run(&samples, &device)?;
    let operator = Encoding::builder(&shape, &k)
        .maps(&maps)
        .off_resonance(&model)
        .build(&device)?;

    assert!(result.image().shape() == shape && operator.segment_count() > Some(1));
    Ok(())
}

#[test]
fn reconstruction_with_and_without_a_limit() -> Result<()> {
    let (device, shape, trajectory) = (Device::cpu(), [256, 256], mri::golden_angle(55, 512)?);
    let samples = Phantom::new(&shape, 4)?.samples::<f32>(&trajectory)?;

    let result = Reconstruction::new(&[256, 256], &trajectory).run(&samples, &device)?;
    println!("{result}");
    let image = result.into_image();

    let device = Device::best()?.with_memory_limit(8_000_000_000);
    let result = Reconstruction::new(&shape, &trajectory).run(&samples, &device)?;
    println!("{} bytes at most", device.peak_bytes());

    assert!(distance(result.image(), &image) < 1e-2);
    Ok(())
}

#[test]
#[cfg(feature = "mpi")]
fn ranks() -> Result<()> {
    use larmor::Ranks;
    use larmor::ndarray::s;

    let (shape, trajectory) = ([32, 32], mri::golden_angle(21, 64)?);
    let samples = Phantom::new(&shape, 32)?.samples::<f32>(&trajectory)?;
    let read_coils = |coils: std::ops::Range<usize>| Result::<_>::Ok(samples.slice(s![coils, ..]));

    let result = Ranks::run_mpi(|ranks| {
        let own = read_coils(ranks.share(32))?;
        let job = Reconstruction::new(&shape, &trajectory);
        job.ranks(ranks).run(&own, &ranks.device("best")?)
    })?;

    assert_eq!(result.image().shape(), shape);
    Ok(())
}

#[test]
fn stacks() -> Result<()> {
    let (device, images) = (Device::cpu(), ones(&[8, 16, 64, 64]));

    let k = mri::stack(&mri::golden_angle(101, 128)?, 16, 0)?;
    let nufft = StackedNufft::<f32>::builder(&[16, 64, 64], &k)
        .batch(8)
        .build(&device)?;
    let samples = nufft.forward(&images)?;

    let plain = Nufft::builder(&[16, 64, 64], &k).batch(8).build(&device)?;
    assert!(distance(&samples, &plain.forward(&images)?) < 2e-4);
    Ok(())
}

#[test]
fn type3() -> Result<()> {
    let (device, values) = (Device::cpu(), ones(&[4, 2]));
    let (positions, frequencies) = (arr2(&[[-1.0], [1.0]]), arr2(&[[0.0], [1.0], [2.5]]));
    let y = DeviceArray::from_host(&device, &ones(&[4, 3]))?;
    let mut x = DeviceArray::zeros(&device, &[4, 2])?;

    let type3 = Type3::<f32>::builder(&positions, &frequencies)
        .tolerance(1e-5)
        .batch(4)
        .build(&device)?;
    let samples = type3.forward(&values)?;
    type3.adjoint_into(&y, &mut x)?;

    assert!((samples[[3, 1]] - 2.0 * 1f32.cos()).norm() < 1e-4);
    assert!((x.to_host()?[[3, 0]].re - (1.0 + 1f32.cos() + 2.5f32.cos())).abs() < 1e-4);
    Ok(())
}

/// In a module of its own, so that only the page's imports are there.
#[cfg(feature = "io")]
mod tutorial {
    #[test]
    fn gives_the_errors_that_it_states() -> larmor::Result<()> {
        super::enter_folder_with([
            ("docs/tutorial/scan.h5", "scan.h5"),
            ("docs/tutorial/object.npy", "object.npy"),
        ])
        .unwrap();

        use larmor::Device;
        use larmor::mri::Method;
        use larmor::scan::{Hints, Scan, Settings};

        let device = Device::best()?;
        let scan = Scan::open("scan.h5", &Hints::default())?;
        let image = scan.reconstruct(&Settings::default(), &device)?;
        let settings = Settings {
            method: Some(Method::TotalVariation),
            ..Settings::default()
        };
        let tv = scan.reconstruct(&settings, &device)?;
        tv.write("tv.png")?;

        use larmor::ndarray::{ArrayD, ArrayRefD};
        use larmor::num_complex::Complex32;

        let truth = larmor::io::read::<f32>("object.npy")?;
        let error = |x: &ArrayRefD<Complex32>| {
            let norm = |x: &ArrayD<f32>| x.pow2().sum().sqrt();
            let x = x.mapv(Complex32::norm);
            let gain = (&x * &truth).sum() / x.pow2().sum();
            norm(&(gain * x - &truth)) / norm(&truth)
        };
        println!("{} {}", error(&image.array()), error(&tv.array())); // 0.058 and 0.044

        use larmor::mri::{Density, Sense};
        use larmor::solve::LeastSquares;
        use larmor::{DeviceArray, Nufft};

        let kspace = scan.kspace(0)?.expect("the first image was measured");
        let (shape, points) = (kspace.shape(), kspace.trajectory());
        let y = DeviceArray::from_host(&device, &kspace.samples())?;
        let maps = scan.coil_maps(&Settings::default(), &device)?;

        let nufft = Nufft::builder(shape, points).batch(scan.coil_count());
        let model = Sense::new(nufft.build(&device)?, &maps.array())?;
        let weights = Density::new(shape, points).weights(&device)?;
        let mut plain = DeviceArray::zeros(&device, shape)?;
        LeastSquares::new(&model)
            .weights(&weights)
            .lambda(1e-3)
            .iterations(10)
            .solve(&y, &mut plain)?;
        println!("{}", error(&plain.to_host()?)); // 0.093

        use larmor::solve::{Fista, Prox};

        struct KeepEdges {
            lambda: f64,
            differences: DeviceArray<Complex32>,
            change: DeviceArray<Complex32>,
        }

        impl Prox<Complex32> for KeepEdges {
            fn prox(&mut self, x: &mut DeviceArray<Complex32>, step: f64) -> larmor::Result<()> {
                self.differences.assign_differences(x, &[0, 1])?;
                self.differences.clip_jointly((self.lambda * step) as f32)?;
                self.change
                    .assign_differences_adjoint(&self.differences, &[0, 1])?;
                x.axpy(-1.0f32 / 8.0, &self.change)
            }
        }

        let keep_edges = KeepEdges {
            lambda: 0.15 * f64::from(plain.norm()?) / (plain.len() as f64).sqrt(),
            differences: DeviceArray::zeros(&device, &[2, shape[0], shape[1]])?,
            change: plain.zeros_like()?,
        };
        let mut own = plain.try_clone()?;
        Fista::new(&model, keep_edges)
            .weights(&weights)
            .iterations(50)
            .solve(&y, &mut own)?;
        scan.images(own.to_host()?)?.write("own.png")?;
        println!("{}", error(&own.to_host()?)); // 0.048

        let images = [
            image.into_array(),
            tv.into_array(),
            plain.to_host()?,
            own.to_host()?,
        ];
        for (image, stated) in images.iter().zip([0.058, 0.044, 0.093, 0.048]) {
            approx::assert_abs_diff_eq!(error(image), stated, epsilon = 0.003);
        }
        Ok(())
    }
}
