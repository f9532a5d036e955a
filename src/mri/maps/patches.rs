//! ESPIRiT's calibration matrix, whose columns are all patches of the calibration regions.

use faer::Mat;
use ndarray::{Dimension, IxDyn, indices};
use num_complex::Complex64;

use super::region::Region;
use crate::mri::Array;
use crate::{Indices, Real, Result};

/// The points of a patch, within the box around it.
pub(super) struct Patch {
    lengths: Vec<usize>,
    points: Vec<IxDyn>,
}

/// One region's columns of the matrix. Rows are `[coil][point]`.
pub(super) struct Patches<'a> {
    pub region: &'a Region,
    /// Of the region, relative to the strongest.
    pub scale: f64,
    /// An element lies among the region's values at the sum of its row's and its column's offset.
    pub rows: Vec<usize>,
    pub columns: Vec<usize>,
}

fn flat_index(index: impl IntoIterator<Item = usize>, lengths: &[usize]) -> usize {
    let axes = index.into_iter().zip(lengths);
    axes.fold(0, |flat, (at, length)| flat * length + at)
}

impl Patch {
    /// For a `region` that is no longer than the `full` one.
    pub fn new(region: &[usize], full: &[usize], radius: f64) -> Self {
        let reach = |(&length, &full): (&usize, &usize)| {
            // The lags between two points must fit the region too.
            let most = ((length - 1) / 4).min(radius as usize);
            // A few lines must leave the patch enough places to span two sets of maps.
            let with_room = (length.saturating_sub(2) / 6).max(1);
            if length < full {
                most.min(with_room)
            } else {
                most
            }
        };
        let reaches: Vec<_> = region.iter().zip(full).map(reach).collect();
        let lengths: Vec<_> = reaches.iter().map(|reach| 2 * reach + 1).collect();
        let is_inside = |point: &IxDyn| {
            let axes = point.slice().iter().zip(&reaches);
            let squares = axes.map(|(at, reach)| at.abs_diff(*reach).pow(2));
            squares.sum::<usize>() as f64 <= radius * radius
        };
        let box_points = indices(&lengths[..]).into_iter();
        let points = box_points.filter(is_inside).collect();
        Self { lengths, points }
    }

    pub fn len(&self) -> usize {
        self.points.len()
    }

    /// Of each of the `regions` that is no smaller than the patch.
    pub fn in_regions<'a>(&self, regions: &'a [Region]) -> Vec<Patches<'a>> {
        let of_region = |(region, scale): (&'a Region, f64)| {
            let lengths = region.lengths();
            let offset = |index: &IxDyn| flat_index(index.slice().iter().copied(), lengths);
            let axes = lengths.iter().zip(&self.lengths);
            let corners: Vec<_> = axes
                .map(|(all, own)| (all + 1).saturating_sub(*own))
                .collect();
            let coils = (0..region.values.len()).step_by(lengths.iter().product());
            let rows = coils.flat_map(|coil| self.points.iter().map(move |at| coil + offset(at)));
            Patches {
                region,
                scale,
                rows: rows.collect(),
                columns: indices(corners).into_iter().map(|at| offset(&at)).collect(),
            }
        };
        let all = regions
            .iter()
            .zip(Region::relative_scales(regions))
            .map(of_region);
        all.filter(|patches| !patches.columns.is_empty()).collect()
    }

    /// `[coils², lags...]`.
    pub fn spectra_shape(&self, coils: usize) -> Vec<usize> {
        let lags = self.lengths.iter().map(|length| 2 * length - 1);
        [coils * coils].into_iter().chain(lags).collect()
    }

    /// A `projection` of patches, averaged over all positions of the patch, is a convolution in
    /// k-space, and so a matrix across the coils at each pixel. These are its kernels.
    pub fn spectra<T: Real>(&self, mut projection: Array<T>) -> Result<Array<T>> {
        let coils = projection.entries() / self.len();
        let device = projection.device().clone();
        let shape = self.spectra_shape(coils);
        let cells: usize = shape[1..].iter().product();
        let lag = |to: &IxDyn, from: &IxDyn| {
            let along = |axis: usize| self.lengths[axis] - 1 + to[axis] - from[axis];
            flat_index((0..self.lengths.len()).map(along), &shape[1..])
        };
        // For the rows of any one coil.
        let mut places = Vec::new();
        for to in &self.points {
            let lags: Vec<_> = self.points.iter().map(|from| lag(to, from)).collect();
            places
                .extend((0..coils).flat_map(|coil| lags.iter().map(move |lag| coil * cells + lag)));
        }
        projection.reshape(&[coils, places.len()])?;
        let mut spectra = Array::zeros(&device, &[coils, coils * cells])?;
        spectra.assign_scattered(
            &Indices::new(&device, &[coils * cells], &places)?,
            &projection,
        )?;
        spectra.scale(T::rounded(1.0 / self.len() as f64))?;
        spectra.reshape(&shape)?;
        Ok(spectra)
    }
}

impl Patches<'_> {
    pub fn matrix(&self) -> Mat<Complex64> {
        let values = self
            .region
            .values
            .as_slice()
            .expect("it is in row-major order");
        Mat::from_fn(self.rows.len(), self.columns.len(), |row, column| {
            values[self.rows[row] + self.columns[column]] * self.scale
        })
    }
}
