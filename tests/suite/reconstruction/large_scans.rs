//! Public scans and BART's analytic phantoms, against BART's images and exact answers.

use std::path::Path;

use anyhow::Result;
use larmor::mri::{Reconstruction, Sense};
use larmor::ndarray::Zip;
use larmor::num_complex::Complex32;
use larmor::solve::LeastSquares;
use larmor::{Nufft, io};

use super::scan_files::{self, Scan, folder};
use super::subject::fast_devices;
use super::*;

#[test]
fn cg_sense_of_the_heart_is_the_exact_minimiser() -> Result<()> {
    let Some(folder) = folder("heart-radial") else {
        return Ok(());
    };
    let ((k, samples), maps) = (bart::read_scan(&folder)?, bart::read_maps(&folder)?);
    let exact = io::read::<Complex32>(folder.join("sense_lambda_1e4.npy"))?;
    for device in fast_devices() {
        let sense = Sense::new(
            Nufft::builder(&[256, 256], &k).batch(12).build(device)?,
            &maps,
        )?;
        let (y, mut image) = (
            DeviceArray::from_host(device, &samples)?,
            DeviceArray::zeros(device, &[256, 256])?,
        );
        let report = LeastSquares::new(&sense)
            .lambda(1e4)
            .solve(&y, &mut image)?;
        println!(
            "{device}: {report}; {:.1e} away",
            distance(&download(&image), &widen(&exact))
        );
        assert_close(&image, &widen(&exact), 1e-3);
    }
    Ok(())
}

/// The mean magnitudes of blocks four pixels long, in which noise counts for little. The outermost
/// are left out, since BART's images have bright rims.
fn blocks(image: &ArrayD<Complex32>) -> ArrayD<Complex32> {
    let means = Zip::from(image.exact_chunks(vec![4; image.ndim()]))
        .map_collect(|block| Complex32::from(block.mapv(|z| z.norm()).mean().unwrap()));
    means
        .slice_each_axis(|axis| (1..axis.len - 1).into())
        .to_owned()
}

/// With all defaults the image shows the object that BART's does, with less around it wherever BART's maps
/// do not mask that out.
fn check_defaults((k, samples): Scan, reference: &Path) -> Result<()> {
    let reference = io::read(reference)?;
    let theirs = blocks(&reference);
    let level = (&theirs * &theirs).sum().re / theirs.sum().re;
    let object = theirs.mapv(|mean| Complex32::from(f32::from(mean.re > level)));
    let background =
        theirs.mapv(|mean| Complex32::from(f32::from(0.0 < mean.re && mean.re < level / 2.0)));
    let haze =
        |blocks: &ArrayD<Complex32>| (blocks * &background).sum().re / (blocks * &object).sum().re;
    for device in fast_devices() {
        let result = Reconstruction::new(reference.shape(), &k).run(&samples, device)?;
        let (ours, report) = (blocks(result.image()), result.report().unwrap());
        let (error, haze) = (
            bart::error(&(&ours * &object), &(&theirs * &object)),
            haze(&ours) / haze(&theirs),
        );
        println!(
            "{result}\nthe object is {error:.3} from BART's, with {haze:.2} of its background"
        );
        assert!(*report.residuals().last().unwrap() < 1e-3);
        assert!(error < 0.2 && haze < 1.0);
    }
    Ok(())
}

#[test]
fn the_heart_with_defaults() -> Result<()> {
    folder("heart-radial").map_or(Ok(()), |at| {
        check_defaults(bart::read_scan(&at)?, &at.join("pics_tv"))
    })
}

#[test]
fn the_spiral_phantom_with_defaults() -> Result<()> {
    folder("phantom-spiral").map_or(Ok(()), |at| {
        check_defaults(scan_files::spiral(&at)?, &at.join("pics_l2"))
    })
}

#[test]
fn the_head_with_defaults() -> Result<()> {
    folder("head-spiral-ismrmrd").map_or(Ok(()), |at| {
        check_defaults(scan_files::head(&at)?, &at.join("pics_l2"))
    })
}

#[test]
fn the_lungs_with_defaults() -> Result<()> {
    folder("lungs-radial3d").map_or(Ok(()), |at| {
        check_defaults(scan_files::lungs(&at)?, &at.join("pics_wav_weighted"))
    })
}

#[test]
fn the_defaults_beat_the_best_of_bart_on_its_phantoms() -> Result<()> {
    let folder = tempfile::tempdir()?;
    if let Err(error) = bart::run(folder.path(), "version") {
        assert!(std::env::var_os("LARMOR_TEST_BART").is_none(), "{error}");
        crate::support::skipped("the ground-truth phantoms: BART is not installed");
        return Ok(());
    }
    for (object, spokes, most) in [
        ("", 34, 0.069),
        ("", 21, 0.085),
        ("", 89, 0.069),
        ("-T", 34, 0.069),
        ("-G", 55, 0.069),
    ] {
        bart::simulate(folder.path(), object, spokes)?;
        let ((k, samples), truth) = (
            bart::read_scan(folder.path())?,
            io::read(folder.path().join("truth"))?,
        );
        let result = Reconstruction::new(&[128, 128], &k).run(&samples, &Device::cpu())?;
        let error = bart::error(result.image(), &truth);
        println!("{object} with {spokes} spokes: {error:.4}");
        assert!(error <= most);
    }
    Ok(())
}
