//! Writes records or images.

use std::io;
use std::path::Path;

use ndarray::Axis;
use num_complex::Complex32;

use super::acquisition::flags;
use super::xml;
use crate::Element;
use crate::io::hdf5::write::{Elements, HeapWriter, Row, write_file};
use crate::io::{
    Counters, EncodingHeader, Purpose, RawData, RawHeader, Record, Series, Space, invalid,
};
use crate::scalar::{narrowed, widened};
use crate::vector::Vector;

/// ISMRMRD's numbers for complex `f32`, and for an image that has its phase.
const COMPLEX_FLOAT: u16 = 7;
const COMPLEX_IMAGE: u16 = 5;

fn short(count: usize) -> io::Result<u16> {
    count
        .try_into()
        .map_err(|_| invalid(format_args!("ISMRMRD cannot count to {count}")))
}

/// In millimetres.
fn place(row: Row, position: Vector, directions: [Vector; 3]) -> Row {
    let single = |vector: Vector| vector.map(|part| part as f32);
    row.array("position", single(position))
        .array("read_dir", single(directions[0]))
        .array("phase_dir", single(directions[1]))
        .array("slice_dir", single(directions[2]))
        .array("patient_table_position", [0f32; 3])
}

fn counted(row: Row, average: u16, counters: Counters) -> Row {
    row.number("average", average)
        .number("slice", counters.slice)
        .number("contrast", counters.contrast)
        .number("phase", counters.phase)
        .number("repetition", counters.repetition)
        .number("set", counters.set)
}

fn acquisition_header(record: &Record, index: usize) -> io::Result<Row> {
    let steps = Row::default()
        .number("kspace_encode_step_1", record.steps[0])
        .number("kspace_encode_step_2", record.steps[1]);
    let counters = counted(steps, record.average, record.counters)
        .number("segment", record.segment)
        .array("user", record.user_counters);
    let row = Row::default()
        .number("version", 1u16)
        .number("flags", flags(record))
        .number("measurement_uid", 0u32)
        .number("scan_counter", index as u32)
        .number("acquisition_time_stamp", record.time_stamps[0])
        .array("physiology_time_stamp", [record.time_stamps[1], 0, 0])
        .number("number_of_samples", short(record.length)?)
        .number("available_channels", short(record.coils)?)
        .number("active_channels", short(record.coils)?)
        .array("channel_mask", [0u64; 16])
        .number("discard_pre", short(record.kept.start)?)
        .number(
            "discard_post",
            short(record.length.saturating_sub(record.kept.end))?,
        )
        .number("center_sample", short(record.centre_sample.unwrap_or(0))?)
        .number("encoding_space_ref", 0u16)
        .number("trajectory_dimensions", short(record.columns)?)
        .number(
            "sample_time_us",
            (1e6 * record.dwell_time.unwrap_or(0.0)) as f32,
        );
    let millimetres = record.position.map(|metres| 1e3 * metres);
    Ok(place(row, millimetres, record.directions)
        .nested("idx", &counters)
        .array("user_int", [0i32; 8])
        .array("user_float", [0f32; 8]))
}

/// Each group has a name, and some records of a measurement that has one encoding. They are read one at a time.
pub(in crate::io) fn records(
    path: &Path,
    groups: &[(&str, &RawData, Vec<usize>)],
) -> io::Result<()> {
    write_file(path, true, |_| Ok(()))?;
    let (mut heap, mut tables) = (HeapWriter::open(path)?, Vec::new());
    let (mut samples, mut points) = (Vec::new(), Vec::new());
    for (_, raw, indices) in groups {
        let rows = indices.iter().map(|&index| {
            raw.read_whole(index, &mut samples, &mut points)?;
            let points: Vec<_> = points.iter().map(|&k| k as f32).collect();
            let [trajectory, data] = heap.append([&points, bytemuck::cast_slice(&samples)])?;
            let head = acquisition_header(&raw.records()[index], index)?;
            Ok(Row::default()
                .nested("head", &head)
                .sequence("traj", &trajectory)
                .sequence("data", &data))
        });
        let mut counted: Vec<_> = indices.iter().map(|&index| &raw.records()[index]).collect();
        counted.retain(|record| !matches!(record.purpose, Purpose::Noise | Purpose::Other(_)));
        let header = xml::text(
            raw.header(),
            raw.encoding(0).map_err(io::Error::other)?,
            &counted,
        );
        tables.push((header, Elements::of_rows(rows)?));
    }
    heap.finish()?;
    write_file(path, false, |root| {
        for ((name, ..), (header, table)) in groups.iter().zip(&tables) {
            let group = root.create_group(name)?;
            group.write_vlen_strings_ascii("xml", &[header])?;
            table.write(&group, "data")?;
        }
        Ok(())
    })
}

/// As the series `image_0`.
pub(in crate::io) fn images<E: Element>(path: &Path, series: &Series<'_, E>) -> io::Result<()> {
    let (count, x, y, z) = series.images.dim();
    let matrix = [x, y, z];
    let voxels = series.geometry.map(|geometry| geometry.voxel_size);
    let mut metres = [0, 1, 2].map(|axis| Some(voxels?[axis] * matrix[axis] as f64));
    metres[2] = series
        .thickness()
        .map(|millimetres| millimetres / 1e3 * z as f64);
    let header_of = |image: usize| {
        let row = Row::default()
            .number("version", 1u16)
            .number("data_type", COMPLEX_FLOAT)
            .number("flags", 0u64)
            .number("measurement_uid", 0u32)
            .array("matrix_size", [short(x)?, short(y)?, short(z)?])
            .array(
                "field_of_view",
                metres.map(|length| (1e3 * length.unwrap_or(0.0)) as f32),
            )
            .number("channels", 1u16);
        let centre = series.position(image, matrix.map(|length| length / 2));
        let row = place(
            row,
            centre.unwrap_or_default(),
            series.directions().unwrap_or_default(),
        );
        Ok(counted(row, 0, series.counters[image])
            .number("acquisition_time_stamp", 0u32)
            .array("physiology_time_stamp", [0u32; 3])
            .number("image_type", COMPLEX_IMAGE)
            .number("image_index", (image + 1) as u16)
            .number("image_series_index", 0u16)
            .array("user_int", [0i32; 8])
            .array("user_float", [0f32; 8])
            .number("attribute_string_len", 0u32))
    };
    let headers = Elements::of_rows((0..count).map(header_of))?;
    // `[images, channels, z, y, x]`.
    let values = series
        .images
        .permuted_axes([0, 3, 2, 1])
        .insert_axis(Axis(1));
    let values = values.mapv(|value| narrowed::<Complex32>(widened(value)));
    let data = Elements::of_array(values.view().into_dyn(), ["real", "imag"])?;
    let header = RawHeader {
        protocol: series.protocol.clone(),
        ..RawHeader::default()
    };
    let header = xml::text(
        &header,
        &EncodingHeader::cartesian(Space {
            matrix,
            field_of_view: metres,
        }),
        &[],
    );
    write_file(path, true, |root| {
        let dataset = root.create_group("dataset")?;
        dataset.write_vlen_strings_ascii("xml", &[&header])?;
        let group = dataset.create_group("image_0")?;
        group.write_vlen_strings_ascii("attributes", &vec![""; count])?;
        headers.write(&group, "header")?;
        data.write(&group, "data")
    })
}
