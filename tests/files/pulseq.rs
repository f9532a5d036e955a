//! Pulseq sequences. `cli/tests/peers/test_pulseq.py` compares their trajectories with another reader's.

use std::fs;

use larmor::io;
use larmor::ndarray::ArrayD;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::RngSeed;
use tempfile::tempdir;

use crate::damage::read_everything;
use crate::{assert_refused, fixture};

fn trajectory(sections: &str) -> larmor::Result<ArrayD<f64>> {
    let folder = tempdir().unwrap();
    let path = folder.path().join("a.seq");
    fs::write(
        &path,
        format!("[VERSION]\nmajor 1\nminor 4\nrevision 1\n{sections}"),
    )
    .unwrap();
    io::read(path)
}

/// As the format stores a shape: its differences, with runs as two values and the number of further ones.
fn compressed(values: &[i32]) -> Vec<i32> {
    let differences = Vec::from_iter(
        (0..values.len())
            .map(|at| values[at] - at.checked_sub(1).map_or(0, |before| values[before])),
    );
    let stored = |run: &[i32]| match run.len() {
        1 => vec![run[0]],
        count => vec![run[0], run[0], count as i32 - 2],
    };
    differences
        .chunk_by(|a, b| a == b)
        .flat_map(stored)
        .collect()
}

#[test]
fn a_sequence_that_cannot_be_played_is_refused_with_its_line() {
    let adc = "[ADC]\n1 4 1000 0 0 0\n";
    for (sections, words) in [
        ("[BLOCKS]\n1 10 0 0 0 0 0 0\n".into(), "without readouts"),
        (
            format!("[BLOCKS]\n1 10 0 7 0 0 1 0\n{adc}"),
            "line 6: there is no gradient 7",
        ),
        (
            format!("[BLOCKS]\n1 1,5 0 0 0 0 1 0\n{adc}"),
            "line 6: \"1,5\" is not a time",
        ),
        (
            format!("[BLOCKS]\n1 10 0 0\n{adc}"),
            "line 6: it has too few values",
        ),
        (
            format!(
                "[BLOCKS]\n1 10 0 0 0 0 1 1\n{adc}[EXTENSIONS]\n1 1 1 1\nextension TRIGGERS 1\n"
            ),
            "has no end",
        ),
        ("[ADC]\n1 2000000000 1 0 0 0\n".into(), "from 1 to 4194304"),
        (
            "[SHAPES]\nshape_id 1\nnum_samples 2000000000\n0\n0\n1999999998\n".into(),
            "limit",
        ),
        (
            "[SHAPES]\nshape_id 1\nnum_samples 9\n0\n1\n".into(),
            "cut short",
        ),
    ] {
        assert_refused(trajectory(&sections), &["a.seq", words]);
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(5), failure_persistence: None, cases: 1000, ..ProptestConfig::default() })]

    /// A second block's sample comes after the whole gradient, whose corners are 10 µs apart.
    #[test]
    fn a_gradient_moves_k_space_by_its_area(values in vec(-2..3, 2..40), amplitude in -1e6..1e6f64) {
        let shape = |id: u8, values: &[i32]| {
            let stored = Some(compressed(values)).filter(|stored| stored.len() != values.len()).unwrap_or(values.to_vec());
            format!("shape_id {id}\nnum_samples {}\n{}", values.len(), String::from_iter(stored.iter().map(|value| format!("{value}\n"))))
        };
        let (corners, times) = (shape(1, &values), shape(2, &Vec::from_iter(0..values.len() as i32)));
        let k = trajectory(&format!(
            "[BLOCKS]\n1 50 0 0 1 0 0 0\n2 1 0 0 0 0 1 0\n[GRADIENTS]\n1 {amplitude} 1 2 0\n[ADC]\n1 1 1000 0 0 0\n[SHAPES]\n{corners}{times}"
        ))?;
        let area: f64 = values.windows(2).map(|pair| f64::from(pair[0] + pair[1]) / 2.0 * 1e-5 * amplitude).sum();
        prop_assert!((k[[0, 0, 1]] - area).abs() < 1e-9 && k[[0, 0, 0]] == 0.0);
    }

    #[test]
    fn a_damaged_sequence_is_read_or_named(changes in vec((any::<Index>(), select(&["0", "-1", "2", "1e15", "nan", "65536", "", "\n"][..])), 1..4)) {
        let (folder, text) = (tempdir()?, fs::read_to_string(fixture("sequence.seq"))?);
        let lines = text.lines().filter(|line| !line.starts_with('#'));
        let mut words = Vec::from_iter(lines.flat_map(|line| line.split_whitespace().chain(["\n"])));
        changes.into_iter().for_each(|(place, word)| *place.get_mut(&mut words) = word);
        fs::write(folder.path().join("a.seq"), words.join(" "))?;
        if let Err(error) = read_everything(&folder.path().join("a.seq")) {
            prop_assert!(error.to_string().contains("a.seq"), "{error}");
        }
    }
}
