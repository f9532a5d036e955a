use std::fs::{self, File};
use std::io::BufReader;
use std::path::Path;

use anyhow::Result;
use larmor::io::{self, Geometry, Output};
use larmor::ndarray::{Array1, Array2, Array3, ArrayD, array, s};
use tempfile::tempdir;

use crate::assert_refused;

fn picture(path: &Path) -> Result<Array2<u8>> {
    let mut reader = png::Decoder::new(BufReader::new(File::open(path)?)).read_info()?;
    let (width, height) = reader.info().size();
    let mut grey = Array2::zeros((height as usize, width as usize));
    reader.next_frame(grey.as_slice_mut().unwrap())?;
    Ok(grey)
}

#[test]
fn a_picture_is_windowed_past_its_outliers() -> Result<()> {
    let folder = tempdir()?;
    let path = folder.path().join("a.PNG");
    let mut image = Array2::from_shape_fn((40, 50), |(row, _)| if row < 20 { -1e-9 } else { 4e-9 });
    (image[[0, 1]], image[[0, 2]]) = (1.0, f64::NAN);
    io::write(&path, &image)?;
    let grey = picture(&path)?;
    assert_eq!(
        (grey.slice(s![0, ..3]).to_vec(), grey[[39, 0]]),
        (vec![64, 255, 0], 255)
    );
    io::write(&path, &Array2::<f32>::zeros((2, 3)))?;
    assert_eq!(picture(&path)?, Array2::<u8>::zeros((2, 3)));
    Ok(())
}

#[test]
fn a_volume_is_a_montage() -> Result<()> {
    let folder = tempdir()?;
    let path = folder.path().join("a.png");
    io::write(
        &path,
        &Array3::from_shape_fn((2, 3, 5), |(_, _, slice)| slice as f32 + 1.0),
    )?;
    assert_eq!(
        picture(&path)?.slice(s![..;2, ..;3]),
        array![[51, 102, 153], [204, 255, 0]]
    );
    Ok(())
}

#[test]
fn nifti_has_its_voxels_and_the_first_axis_fastest() -> Result<()> {
    let folder = tempdir()?;
    let path = folder.path().join("a.nii");
    let output = Output::new(&path)?.with_geometry(Geometry::new([1e-3, 2e-3, 5e-3])?);
    output.draft(&array![[1f32, 2.0], [3.0, 4.0]])?.commit()?;
    let floats = Vec::from_iter(
        fs::read(&path)?
            .as_chunks()
            .0
            .iter()
            .map(|&word| f32::from_le_bytes(word)),
    );
    assert_eq!(
        (&floats[20..23], &floats[88..]),
        (&[1.0, 2.0, 5.0][..], &[1.0, 3.0, 2.0, 4.0][..])
    );
    assert_refused(output.draft(&Array1::<f32>::zeros(40_000)), &["1 to 32767"]);
    assert!(Geometry::new([1.0, 0.0, 1.0]).is_err());
    for size in [1e-50, 1e40] {
        let output = output.clone().with_geometry(Geometry::new([size; 3])?);
        assert_refused(output.draft(&array![1f32]), &["voxels", "range of f32"]);
    }
    Ok(())
}

#[test]
fn neither_empty_rows_nor_axes_take_time() -> Result<()> {
    let folder = tempdir()?;
    let path = folder.path().join("a.npy");
    io::write(&path, &Array2::<f32>::zeros((1 << 50, 0)))?;
    assert_eq!(path.metadata()?.len(), 128);
    assert_refused(
        io::write(&path, &ArrayD::<f32>::zeros(vec![1; 65])),
        &["65 axes", "limit of 64"],
    );
    Ok(())
}

#[test]
fn an_unwritable_output_is_refused_at_once() -> Result<()> {
    let folder = tempdir()?;
    fs::create_dir(folder.path().join("b.hdr"))?;
    for (name, words) in [
        ("missing/a.png", "a.png: it cannot be written"),
        ("a.jpg", "must end in"),
        ("b.hdr", "folder"),
        ("b.cfl", "b.hdr: it cannot be written"),
        ("new/", "folder"),
    ] {
        assert_refused(Output::new(folder.path().join(name)), &[words]);
    }
    assert_eq!(fs::read_dir(&folder)?.count(), 1);
    Ok(())
}

#[test]
fn an_earlier_file_stays_until_a_draft_is_committed() -> Result<()> {
    let folder = tempdir()?;
    let path = folder.path().join("a.cfl");
    io::write(&path, &array![1.0])?;
    let output = Output::new(&path)?;
    assert!(output.draft(&Array1::linspace(0.0, 1e39, 100_000)).is_err());
    drop(output.draft(&array![2.0, 3.0])?);
    assert_eq!(io::read::<f32>(&path)?, array![1.0].into_dyn());
    output.draft(&array![4.0, 5.0])?.commit()?;
    assert_eq!(io::read::<f32>(&path)?, array![4.0, 5.0].into_dyn());
    assert_eq!(fs::read_dir(&folder)?.count(), 2);
    Ok(())
}

#[cfg(unix)]
#[test]
fn a_link_and_permissions_survive() -> Result<()> {
    use std::os::unix::fs::{PermissionsExt, symlink};

    let folder = tempdir()?;
    let [target, link] = ["a.npy", "b.npy"].map(|name| folder.path().join(name));
    fs::write(&target, "old")?;
    fs::set_permissions(&target, PermissionsExt::from_mode(0o640))?;
    symlink(&target, &link)?;
    io::write(&link, &array![1.0])?;
    assert!(link.is_symlink() && io::read::<f32>(&target).is_ok());
    assert_eq!(target.metadata()?.permissions().mode() & 0o777, 0o640);
    Ok(())
}
