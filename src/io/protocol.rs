//! What a raw file says about how its scan was measured, and on whom.

use std::fmt;

/// The settings that an image's contrast depends on. What a file does not give is `None` or empty.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Protocol {
    /// In seconds.
    pub repetition_time: Option<f64>,
    /// In seconds, for each echo.
    pub echo_times: Vec<f64>,
    /// In degrees.
    pub flip_angle: Option<f64>,
    /// In tesla.
    pub field_strength: Option<f64>,
    /// In hertz.
    pub frequency: Option<f64>,
    /// In metres.
    pub slice_thickness: Option<f64>,
    pub vendor: String,
    /// One of DICOM's codes, such as `HFS`.
    pub patient_position: Option<&'static str>,
    pub patient: Patient,
}

/// Only a DICOM series that asks for these may get them.
#[derive(Clone, Default, PartialEq)]
pub(crate) struct Patient {
    pub name: String,
    pub id: String,
    /// With the year, the month and the day in this order.
    pub birth_date: String,
    /// `F`, `M`, `O` or nothing.
    pub sex: &'static str,
}

impl fmt::Debug for Patient {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Patient").finish_non_exhaustive()
    }
}

pub(super) fn patient_position(text: &str) -> Option<&'static str> {
    let codes = ["HFS", "HFP", "HFDR", "HFDL", "FFS", "FFP", "FFDR", "FFDL"];
    codes.into_iter().find(|&code| code == text)
}

/// Headers give zero for what they do not know.
pub(super) fn positive(value: Option<f64>) -> Option<f64> {
    value.filter(|value| value.is_normal() && *value > 0.0)
}
