//! `larmor unwarp`.

use larmor::ndarray::{Array2, Array3, Axis};

use super::*;

/// A series of two images of 3 × 9 pixels, moved along their last axis.
fn moved(by: usize) -> Array3<f32> {
    Array3::from_shape_fn((2, 3, 9), |(time, row, column)| {
        ((column + 9 - by) % 9 * (row + 1) + time) as f32
    })
}

#[test]
fn a_pair_is_unwarped_in_every_layout() {
    let folder = Folder::new();
    let field = Array2::from_elem((3, 9), 40f32);
    for (extension, axes) in [
        ("npy", [0, 1, 2]),
        ("nii.gz", [1, 2, 0]),
        ("cfl", [1, 2, 0]),
    ] {
        folder.write(&format!("up.{extension}"), &moved(2).permuted_axes(axes));
        folder.write(&format!("down.{extension}"), &moved(7).permuted_axes(axes));
        folder.write(&format!("hz.{extension}"), &field);
        let line = format!(
            "unwarp up.{extension} down.{extension} --axis 1 --readout-time 0.05 --smoothness 1e-6"
        );
        let expected = moved(0)
            .permuted_axes(axes)
            .mapv(Complex32::from)
            .into_dyn();
        assert_close(
            &folder.result(&format!("{line} --field hz.{extension}")),
            &expected,
            1e-5,
        );
        folder.write("radians.npy", &(&field * TAU as f32));
        let line = format!("{line} --field radians.npy --field-units radians-per-second");
        assert_close(&folder.result(&line), &expected, 1e-5);
    }
    // One slice, in a series that is as long as the image's axes.
    let cube = |by| {
        Array3::from_shape_fn((3, 3, 3), |(time, row, column)| {
            ((column + 3 - by) % 3 * (row + 1) + 5 * time) as f32
        })
    };
    folder.write("a.npy", &cube(1).insert_axis(Axis(3)));
    folder.write("b.npy", &cube(2));
    folder.write("slice.npy", &Array3::from_elem((3, 3, 1), 20f32));
    let result = folder.result(
        "unwarp a.npy b.npy --field slice.npy --axis 1 --readout-time 0.05 --smoothness 1e-6",
    );
    assert_close(
        &result,
        &cube(0)
            .insert_axis(Axis(3))
            .mapv(Complex32::from)
            .into_dyn(),
        1e-5,
    );

    let line = "unwarp up.npy down.npy -o refused.npy";
    folder.write("masked.npy", &(&field * f32::NAN));
    folder.refuses(
        &format!("{line} --field masked.npy --axis 1 --readout-time 0.05"),
        &["masked.npy: ", "NaN at [0, 0]"],
    );
    folder.write("broken.npy", &(moved(7) * f32::NAN));
    folder.refuses(
        "unwarp up.npy broken.npy --field hz.npy --axis 1 --readout-time 0.05 -o refused.npy",
        &["broken.npy", "NaN at [0, 0, 0]"],
    );
    folder.refuses(
        &format!("{line} --field hz.npy --axis 1 --readout-time 50"),
        &["in seconds"],
    );
    folder.refuses(
        &format!("{line} --field hz.npy --axis 2 --readout-time 0.05"),
        &["axis", "2 axes"],
    );
    folder.write("turned.npy", &field.t());
    folder.refuses(
        &format!("{line} --field turned.npy --axis 0 --readout-time 0.05"),
        &["up.npy", "[9, 3]"],
    );
}
