//! What a measurement's parameters say about its encoding, its timing and its patient.

use super::parameters::Parameters;
use super::records::{Readouts, Software};
use crate::io::protocol::{Patient, patient_position, positive};
use crate::io::{EncodingHeader, Protocol, Purpose, Ramps, RawHeader, Record, Space};

/// The share of the sampled band in which Siemens's receivers pass noise.
const NOISE_BANDWIDTH: f64 = 0.793;

/// In time stamps. The lines of an echo train follow each other sooner.
const MIN_LINE_INTERVAL: f64 = 1.5;

/// All slices have the size of the first.
fn slice_metres(parameters: &Parameters, name: &str) -> Option<f64> {
    positive(parameters.number(&format!("sSliceArray.asSlice[0].{name}"))).map(|mm| mm / 1e3)
}

/// For readouts of so many `samples`.
fn ramps(parameters: &Parameters, samples: usize) -> Option<Ramps> {
    let mode = parameters.count("alRegridMode").filter(|&mode| mode > 1)?;
    let time = |name: &str| parameters.number(name).unwrap_or(0.0);
    let ramps = Ramps {
        rise: time("alRegridRampupTime"),
        flat: time("alRegridFlattopTime"),
        fall: time("alRegridRampdownTime"),
        delay: time("alRegridDelaySamplesTime"),
        dwell: time("aflRegridADCDuration") / samples as f64,
        samples,
        is_sinusoidal: mode == 4,
    };
    ramps.checked()
}

/// The encoded and the reconstructed space.
fn spaces(parameters: &Parameters, has_ramps: bool) -> Option<[Space; 2]> {
    let base = parameters.count("sKSpace.lBaseResolution")?;
    let [width, height, depth] =
        ["dReadoutFOV", "dPhaseFOV", "dThickness"].map(|name| slice_metres(parameters, name));
    let factor = |names: [&str; 2]| {
        1.0 + names
            .iter()
            .find_map(|name| positive(parameters.number(name)))
            .unwrap_or(0.0)
    };
    let readout = parameters.count("flReadoutOSFactor").unwrap_or(2).min(8);
    let oversampling = [
        // Between the ramps, the samples lie too far apart for the whole of the oversampled field of view.
        if has_ramps { 1.0 } else { readout as f64 },
        factor(["phaseOversampling", "sKSpace.dPhaseOversamplingForDialog"]),
        factor(["sliceOversampling", "sKSpace.dSliceOversamplingForDialog"]),
    ];
    let aspect = height
        .zip(width)
        .map_or(1.0, |(height, width)| height / width);
    let rows = ((base as f64 * aspect).round() as usize).clamp(1, u16::MAX.into());
    let lines =
        ["sKSpace.lPhaseEncodingLines", "iNoOfFourierLines"].map(|name| parameters.count(name));
    let is_3d = parameters.count("sKSpace.ucDimension") == Some(4);
    let partitions = parameters
        .count("sKSpace.lPartitions")
        .filter(|&count| is_3d && count > 1);
    let images =
        partitions.map(|count| parameters.count("sKSpace.lImagesPerSlab").unwrap_or(count));
    let reconstructed = Space {
        matrix: [base, rows, images.unwrap_or(1)],
        field_of_view: [width, height, depth],
    };
    let mut encoded = Space {
        matrix: [
            base * oversampling[0] as usize,
            lines[0].max(lines[1]).unwrap_or(rows),
            partitions.unwrap_or(1),
        ],
        ..reconstructed
    };
    let ndim = if partitions.is_some() { 3 } else { 2 };
    for (metres, factor) in encoded.field_of_view[..ndim].iter_mut().zip(oversampling) {
        *metres = metres.map(|metres| metres * factor);
    }
    Some([encoded, reconstructed])
}

/// Whether readouts without labels are a square of lines, one for each excitation. Their samples may yet show them
/// to be spokes.
fn are_plain_lines(readouts: &Readouts, imaging: &[usize]) -> bool {
    let stamps: Vec<_> = imaging
        .iter()
        .map(|&index| f64::from(readouts.records[index].time_stamps[0]))
        .collect();
    let mean = (stamps[stamps.len() - 1] - stamps[0]) / (stamps.len() - 1).max(1) as f64;
    let is_next_line = |(line, &index): (usize, &usize)| {
        let record = &readouts.records[index];
        record.length == imaging.len() && usize::from(record.steps[0]) == line
    };
    mean >= MIN_LINE_INTERVAL
        && stamps
            .windows(2)
            .all(|pair| (pair[1] - pair[0] - mean).abs() <= 1.0)
        && imaging.iter().enumerate().all(is_next_line)
}

/// CMRR's sequences keep theirs among the parameters that are free for any use.
fn multiband_factor(parameters: &Parameters) -> usize {
    let is_cmrr = parameters
        .text("tSequenceFileName")
        .is_some_and(|name| name.contains("mbep2d"));
    let of_cmrr = ["sWipMemBlock.alFree[13]", "sWiPMemBlock.alFree[13]"]
        .iter()
        .find_map(|name| parameters.count(name));
    let of_vendor = parameters.count("sSliceAcceleration.lMultiBandFactor");
    of_vendor.max(of_cmrr.filter(|_| is_cmrr)).unwrap_or(1)
}

fn encoding(
    parameters: &Parameters,
    readouts: &Readouts,
    imaging: &[usize],
    is_pulseq: bool,
) -> Result<EncodingHeader, String> {
    let first = imaging.first().map(|&index| &readouts.records[index]);
    let ramps = first.and_then(|first| ramps(parameters, first.length));
    let [encoded, reconstructed] =
        spaces(parameters, ramps.is_some()).ok_or("its protocol has no matrix")?;
    let centres =
        Record::CENTRE_COUNTERS.map(|counter| first.map(|first| first.user_counters[counter]));
    let mut header = EncodingHeader {
        reconstructed,
        trajectory: match parameters.count("sKSpace.ucTrajectory") {
            None | Some(1) => "cartesian",
            Some(2) => "radial",
            Some(4) => "spiral",
            Some(_) => "other",
        }
        .into(),
        centres,
        // Mode 4 is a separate scan.
        has_embedded_calibration: parameters.count("sPat.ucRefScanMode") == Some(2),
        acceleration: parameters.count("sPat.lAccelFactPE").unwrap_or(1),
        partition_acceleration: parameters.count("sPat.lAccelFact3D").unwrap_or(1),
        multiband_factor: multiband_factor(parameters),
        ramps,
        ..EncodingHeader::cartesian(encoded)
    };
    // Only labels make the scanner fill in the matrix and the centre of a Pulseq sequence.
    if is_pulseq && centres[0] == Some(0) {
        header.centres = [None; 2];
        if are_plain_lines(readouts, imaging) {
            header.reconstructed.matrix = [imaging.len(), imaging.len(), 1];
            header.encoded = header.reconstructed;
        } else {
            header.trajectory = "other".into();
        }
    }
    if is_pulseq {
        header.trajectory_identifier = EncodingHeader::PULSEQ.into();
    }
    Ok(header)
}

/// In seconds. The protocol does not give that of noise, which follows from the kind of scan as in
/// `siemens_to_ismrmrd`.
fn dwell_time(
    record: &Record,
    imaging: Option<f64>,
    sequence: &str,
    software: Software,
) -> Option<f64> {
    if record.purpose != Purpose::Noise {
        return imaging;
    }
    let microseconds = match software {
        _ if sequence.contains("adjcoilsens") => 5.0,
        _ if sequence.contains("adjquietcoilsens") => 4.0,
        Software::Vb => 1e6 / 130.0 / record.length as f64,
        Software::FromVd => (76_800.0 / record.length as f64).floor() / 10.0,
    };
    positive(Some(microseconds / 1e6))
}

/// A Pulseq sequence has its own timing, whatever the protocol says.
fn protocol(parameters: &Parameters, is_pulseq: bool) -> Protocol {
    let text = |names: &[&str]| {
        names
            .iter()
            .find_map(|name| parameters.text(name))
            .unwrap_or_default()
    };
    let setting = |name: &str| positive(parameters.number(name)).filter(|_| !is_pulseq);
    let seconds = |name: &str| setting(name).map(|microseconds| microseconds / 1e6);
    let echoes = 0..parameters.count("lContrasts").unwrap_or(1).min(256);
    Protocol {
        repetition_time: seconds("alTR[0]"),
        echo_times: echoes
            .map_while(|echo| seconds(&format!("alTE[{echo}]")))
            .collect(),
        flip_angle: setting("adFlipAngleDegree[0]"),
        field_strength: positive(parameters.number("flMagneticFieldStrength")),
        frequency: positive(parameters.number("sTXSPEC.asNucleusInfo[0].lFrequency")),
        slice_thickness: None,
        vendor: "Siemens".into(),
        patient_position: patient_position(text(&["tPatientPosition", "PatientPosition"])),
        patient: Patient {
            name: text(&["tPatientName", "PatientsName", "PatientName"]).into(),
            id: text(&["PatientID"]).into(),
            birth_date: text(&["PatientBirthDay"]).into(),
            sex: match parameters.count("lPatientSex") {
                Some(1) => "F",
                Some(2) => "M",
                Some(3) => "O",
                _ => "",
            },
        },
    }
}

/// It also gives the records their dwell times.
pub(super) fn describe(
    parameters: &Parameters,
    software: Software,
    readouts: &mut Readouts,
) -> RawHeader {
    let sequence = parameters
        .text("tSequenceFileName")
        .unwrap_or_default()
        .to_lowercase();
    let is_pulseq = sequence.contains("pulseq");
    let nanoseconds = positive(parameters.number("sRXSPEC.alDwellTime[0]"));
    for record in &mut readouts.records {
        record.dwell_time = dwell_time(
            record,
            nanoseconds.map(|time| time / 1e9),
            &sequence,
            software,
        );
    }
    let records = &readouts.records;
    let is_imaging = |&index: &usize| {
        !matches!(
            records[index].purpose,
            Purpose::Noise | Purpose::Other(_) | Purpose::Calibration
        )
    };
    let imaging: Vec<_> = (0..records.len()).filter(is_imaging).collect();
    let noise = records
        .iter()
        .position(|record| record.purpose == Purpose::Noise);
    let named = noise.or(imaging.first().copied());
    let channels = named.and_then(|index| readouts.store.channels(index, &records[index]).ok());
    let is_echo_planar = parameters
        .text("tScanningSequence")
        .is_some_and(|kinds| kinds.contains("EP"));
    let is_spectroscopy = parameters.count("sSpecPara.lVectorSize").is_some()
        && ["svs", "csi", "fid"]
            .iter()
            .any(|name| sequence.contains(name));
    let sequence_type = if is_spectroscopy {
        "Spectroscopy"
    } else if is_echo_planar {
        "EPI"
    } else {
        ""
    };
    RawHeader {
        encodings: vec![encoding(parameters, readouts, &imaging, is_pulseq)],
        sequence_type: sequence_type.into(),
        noise_bandwidth: Some(NOISE_BANDWIDTH),
        coil_names: channels
            .into_iter()
            .flatten()
            .map(|channel| format!("channel {channel}"))
            .collect(),
        is_cut_short: !readouts.is_whole,
        protocol: protocol(parameters, is_pulseq),
        ..RawHeader::default()
    }
}
