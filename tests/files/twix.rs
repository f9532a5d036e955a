//! Siemens raw data. `cli/tests/peers/test_twix.py` compares them with another reader's.

use std::fs;

use larmor::io::{Format, Input, Purpose};
use larmor::num_complex::Complex32;
use larmor::scan::{Hints, Scan};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::RngSeed;
use tempfile::tempdir;

use crate::damage::read_everything;
use crate::{assert_refused, fixture};

const FILES: &[&str] = &["twix.dat", "twix_vb.dat"];

#[test]
fn both_layouts_give_the_same_scan() -> anyhow::Result<()> {
    for name in FILES {
        let input = Input::open(fixture(name))?;
        assert!(input.is_raw() && input.format() == Format::Twix);
        let raw = input.twix()?;
        let last = raw.records().len() - 1;
        let record = &raw.records()[last];
        assert_eq!(
            (
                record.steps[0],
                record.counters.repetition,
                record.dwell_time
            ),
            (3, 1, Some(5e-6))
        );
        assert_eq!(
            raw.samples(&[last], 1..2)?[[0, 2]],
            Complex32::new(0.0, 48.0)
        );

        let scan = Scan::open(fixture(name), &Hints::default())?;
        assert_eq!((scan.image_count(), scan.shape()), (2, &[4, 4][..]));
        assert_eq!(scan.noise().unwrap().dim(), (2, 8));
        assert!(
            !format!(
                "{raw:?} {scan:?} {:?}",
                scan.images(larmor::ndarray::ArrayD::zeros(vec![2, 4, 4]))?
            )
            .contains("Zyxwv")
        );
    }
    Ok(())
}

#[test]
fn a_measurement_is_named_by_its_number() -> anyhow::Result<()> {
    let adjustment = Input::open(fixture("twix.dat:1"))?.twix()?;
    assert_eq!(adjustment.records()[0].purpose, Purpose::Noise);
    for name in ["twix.dat:0", "twix.dat:3", "twix.dat:noise"] {
        assert_refused(Input::open(fixture(name))?.twix(), &["from 1 to 2"]);
    }
    Ok(())
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(5), failure_persistence: None, cases: 1000, ..ProptestConfig::default() })]

    #[test]
    fn a_file_that_is_cut_short_gives_whole_images_or_says_so(name in select(FILES), lost in 1..4000usize) {
        let (folder, bytes) = (tempdir()?, fs::read(fixture(name))?);
        let path = folder.path().join(name);
        fs::write(&path, &bytes[..bytes.len().saturating_sub(lost).max(16)])?;
        match Scan::open(&path, &Hints::default()) {
            Err(error) => prop_assert!(error.to_string().contains("cut short"), "{error}"),
            Ok(scan) => {
                let whole = Scan::open(fixture(name), &Hints::default())?;
                for image in 0..scan.image_count() {
                    let (own, expected) = (scan.kspace(image)?.unwrap(), whole.kspace(image)?.unwrap());
                    prop_assert_eq!(own.samples(), expected.samples());
                }
            }
        }
    }

    #[test]
    fn a_damaged_file_is_read_or_named(name in select(FILES), changes in vec((any::<Index>(), select(&[0, 1, b'9', 0x7f, 0xff][..])), 1..12)) {
        let (folder, mut bytes) = (tempdir()?, fs::read(fixture(name))?);
        // The table of measurements is mostly padding.
        let places = Vec::from_iter((0..bytes.len()).filter(|at| name == "twix_vb.dat" || !(312..10_240).contains(at)));
        changes.into_iter().for_each(|(place, byte)| bytes[*place.get(&places)] = byte);
        fs::write(folder.path().join(name), bytes)?;
        if let Err(error) = read_everything(&folder.path().join(name)) {
            prop_assert!(error.to_string().contains(name), "{error}");
        }
    }
}
