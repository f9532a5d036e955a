//! How a scan is to be reconstructed.

use std::str::FromStr;

use super::Source;
use super::hints::{MAX_LENGTH, check_range, first_given};
use crate::error::{check_not_negative, check_positive};
use crate::message::refusal;
use crate::mri::reconstruction::SolverSettings;
use crate::mri::sets::MAX_SETS;
use crate::mri::{GradientDelays, MapMethod, Method};
use crate::{Error, Hint, Result};

const MAX_ITERATIONS: usize = 1_000_000;
const MAX_COILS: usize = 4096;

/// The gradient delays of a radial scan or a stack of stars.
///
/// ```
/// use larmor::scan::Delays;
///
/// assert_eq!("estimate".parse::<Delays>()?, Delays::Estimated);
/// assert!(matches!("0.8,-0.3,0.1".parse()?, Delays::Known(_)));
/// # Ok::<(), larmor::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Delays {
    /// From each image's own samples.
    Estimated,
    /// The same for all images.
    Known(GradientDelays),
}

impl FromStr for Delays {
    type Err = Error;

    /// `estimate`, or `X,Y,XY` in samples. One number stands for both axes.
    fn from_str(text: &str) -> Result<Self> {
        if text == "estimate" {
            return Ok(Self::Estimated);
        }
        let numbers: Result<Vec<f64>, _> =
            text.split(',').map(|word| word.trim().parse()).collect();
        let known = match numbers.as_deref() {
            Ok(&[both]) => GradientDelays::new([both; 2], 0.0).ok(),
            Ok(&[x, y]) => GradientDelays::new([x, y], 0.0).ok(),
            Ok(&[x, y, cross]) => GradientDelays::new([x, y], cross).ok(),
            _ => None,
        };
        let expected = "`estimate`, or one to three numbers such as 0.8,-0.3,0.1";
        let known = known.ok_or_else(|| Error::invalid("delays", format!("{text:?}"), expected))?;
        Ok(Self::Known(known))
    }
}

/// The unit of a field map.
///
/// ```
/// use larmor::scan::FieldUnit;
///
/// assert_eq!("hz".parse::<FieldUnit>()?.per_hertz(), 1.0);
/// # Ok::<(), larmor::Error>(())
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum FieldUnit {
    /// Cycles per second.
    #[default]
    Hertz,
    /// 2π times that.
    RadiansPerSecond,
}

impl FieldUnit {
    /// How many of it make one hertz.
    pub fn per_hertz(self) -> f32 {
        match self {
            Self::Hertz => 1.0,
            Self::RadiansPerSecond => std::f32::consts::TAU,
        }
    }
}

impl FromStr for FieldUnit {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        let choices = [
            ("hz", Self::Hertz),
            ("radians-per-second", Self::RadiansPerSecond),
        ];
        Error::choose("field_units", name, choices)
    }
}

/// How to reconstruct a [`Scan`](super::Scan). The default is the sliding DCT with ESPIRiT maps.
///
/// ```
/// use larmor::scan::{Hints, Scan, Settings};
/// use larmor::{Device, mri::Method};
///
/// let scan = Scan::open("tests/fixtures/files/ismrmrd.h5", &Hints::default())?;
/// let settings = Settings { method: Some(Method::Gridding), ..Settings::default() };
/// assert_eq!(scan.reconstruct(&settings, &Device::cpu())?.array().shape(), [2, 4, 4]);
/// # Ok::<(), larmor::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Settings {
    /// The default is the sliding DCT; with frames, its temporal form, or locally low rank if they are echoes.
    pub method: Option<Method>,
    /// Multiplies the penalty that the data's noise suggests. The default is 1, and 2 is visibly smoother.
    pub strength: f64,
    /// The most iterations. The default is 100.
    pub iterations: usize,
    /// Compresses to this many coils. The default is 16 where maps are estimated, and otherwise all.
    pub virtual_coils: Option<usize>,
    /// How to estimate coil maps. The default is ESPIRiT, for the methods that need maps.
    pub map_method: Option<MapMethod>,
    /// Estimates this many sets of maps. The default is one, and a second where the object is wider than the
    /// field of view.
    pub sets: Option<usize>,
    /// Coil maps, in place of estimated ones: for all images, for each, or for each slice. They may have sets.
    pub maps: Option<Source>,
    /// Corrects a radial scan's gradient delays.
    pub delays: Option<Delays>,
    /// A field map on the image's grid. A positive field makes the phase fall with time.
    pub field: Option<Source>,
    /// The field map's.
    pub field_units: FieldUnit,
    /// A map of the decay rate R2*, in 1/s. It needs `field`, as do the three kinds of time below.
    pub decay: Option<Source>,
    /// The time in seconds of each sample, or of each position in a readout.
    pub times: Option<Source>,
    /// In place of `times`: the seconds from one sample to the next. The default is the raw file's.
    pub dwell_time: Option<f64>,
    /// In place of `times`: when a readout is nearest the centre of k-space. The default is 0.
    pub echo_time: Option<f64>,
    /// Makes a frame of every so many spokes or arms. The last also takes the remainder.
    pub spokes_per_frame: Option<usize>,
    /// Makes frames by a signal, such as breathing, with a value for each spoke or arm.
    pub bin_by: Option<Source>,
    /// How many frames `bin_by` makes. They have equally many spokes, and the first the lowest signal.
    pub bins: Option<usize>,
    /// Solves for the components of this temporal basis, `[frames, components]`, in place of frames.
    pub basis: Option<Source>,
    /// Gives the same bits on every run on one device.
    pub reproducible: bool,
}

impl Default for Settings {
    fn default() -> Self {
        let solver = SolverSettings::default();
        Self {
            method: solver.method,
            strength: solver.strength,
            iterations: solver.iterations,
            virtual_coils: solver.virtual_coils,
            map_method: solver.map_method,
            sets: solver.sets,
            maps: None,
            delays: None,
            field: None,
            field_units: FieldUnit::default(),
            decay: None,
            times: None,
            dwell_time: None,
            echo_time: None,
            spokes_per_frame: None,
            bin_by: None,
            bins: None,
            basis: None,
            reproducible: solver.reproducible,
        }
    }
}

fn check_needs(dependent: Option<Hint>, needed: Hint, is_given: bool) -> Result<()> {
    match dependent {
        Some(dependent) if !is_given => Err(refusal!(dependent, " needs ", needed)),
        _ => Ok(()),
    }
}

fn check_apart(first: Option<Hint>, second: Option<Hint>) -> Result<()> {
    match first.zip(second) {
        Some((first, second)) => Err(refusal!(first, " cannot be used with ", second)),
        None => Ok(()),
    }
}

impl Settings {
    /// Refuses values out of range, and settings that do not go together or with the scan's hints.
    pub(super) fn check(&self, has_frame_axis: bool) -> Result<()> {
        check_not_negative("strength", self.strength)?;
        check_range("iterations", Some(self.iterations), MAX_ITERATIONS)?;
        check_range("virtual_coils", self.virtual_coils, MAX_COILS)?;
        check_range("sets", self.sets, MAX_SETS)?;
        check_range("spokes_per_frame", self.spokes_per_frame, MAX_LENGTH)?;
        check_range("bins", self.bins, MAX_LENGTH)?;
        if let Some(seconds) = self.dwell_time {
            check_positive("dwell_time", seconds)?;
        }
        if let Some(seconds) = self.echo_time {
            check_not_negative("echo_time", seconds)?;
        }

        let times = self.times.as_ref().map(|_| Hint::Times);
        let even_times = first_given([
            (Hint::DwellTime, self.dwell_time.is_some()),
            (Hint::EchoTime, self.echo_time.is_some()),
        ]);
        let about_the_field = first_given([
            (Hint::FieldUnits, self.field_units != FieldUnit::default()),
            (Hint::Decay, self.decay.is_some()),
        ]);
        let needs_field = about_the_field.or(times).or(even_times);
        check_needs(needs_field, Hint::Field, self.field.is_some())?;
        check_apart(times, even_times)?;

        let consecutive = self.spokes_per_frame.map(|_| Hint::SpokesPerFrame);
        let bin_by = self.bin_by.as_ref().map(|_| Hint::BinBy);
        check_needs(bin_by, Hint::Bins, self.bins.is_some())?;
        check_needs(self.bins.map(|_| Hint::Bins), Hint::BinBy, bin_by.is_some())?;
        check_apart(consecutive, bin_by)?;
        let frame_axis = has_frame_axis.then_some(Hint::FrameAxis);
        check_apart(consecutive.or(bin_by), frame_axis)?;

        let maps = self.maps.as_ref().map(|_| Hint::Maps);
        check_apart(maps, self.sets.map(|_| Hint::Sets))?;
        check_apart(maps, self.map_method.map(|_| Hint::MapMethod))
    }
}
