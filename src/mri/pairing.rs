//! Which stored sample goes with which point of a trajectory, where their shapes allow several answers.

use ndarray::{ArrayView2, Dimension, indices};

use super::centring::{Centring, picks};

/// Of more axes than this, only the given order and its reverse are tried.
const MAX_PERMUTED: usize = 4;

/// One way to store a trajectory's samples.
#[derive(Clone, Debug)]
pub(crate) struct Order {
    /// For each axis of the trajectory's flat order, slowest first, its length and its stored stride.
    axes: Vec<(usize, usize)>,
}

impl Order {
    /// Where the sample of this point is stored.
    pub fn stored(&self, mut point: usize) -> usize {
        let mut sample = 0;
        for &(length, stride) in self.axes.iter().rev() {
            sample += point % length * stride;
            point /= length;
        }
        sample
    }
}

/// What the energy says about the order of the samples.
pub(crate) enum Choice {
    AsGiven,
    /// The given order is doubtful, and the energy shows no centre in any.
    Unconfirmed,
    /// It is clearly better than the given one. Of several such, it is the one with the axes reversed.
    Other(#[cfg_attr(not(feature = "io"), allow(dead_code))] Order),
    /// Several are left, and nothing speaks for one of them.
    Open,
}

/// The orders that two shapes allow.
pub(crate) struct Pairing {
    /// The given one is first.
    orders: Vec<Order>,
    /// Which of them has the axes reversed, as between C's order and Fortran's.
    reversed: Option<usize>,
    /// Whether that is as likely as the given one, since the two arrays are in such different formats.
    pub is_doubtful: bool,
}

/// Those of `0..count`, in dictionary order, so the first keeps the order and the last reverses it.
fn permutations(count: usize) -> Vec<Vec<usize>> {
    if count > MAX_PERMUTED {
        return vec![(0..count).collect(), (0..count).rev().collect()];
    }
    let all = indices(vec![count; count]).into_iter();
    let mut all: Vec<_> = all.map(|index| index.slice().to_vec()).collect();
    all.retain(|order| (0..count).all(|axis| order.contains(&axis)));
    all
}

fn stride(shape: &[usize], axis: usize) -> usize {
    shape[axis + 1..].iter().product()
}

impl Pairing {
    /// For samples and points that have these axes, slowest first, and are equally many. Axes of equal
    /// length may have changed places, and those that one side has flattened may be in any order.
    pub fn new(samples: &[usize], points: &[usize]) -> Self {
        let long = |shape: &[usize]| shape.iter().copied().filter(|&n| n > 1).collect::<Vec<_>>();
        let (samples, points) = (long(samples), long(points));
        let are_points_finer = points.len() > samples.len();
        let (finer, coarser) = if are_points_finer {
            (&points, &samples)
        } else {
            (&samples, &points)
        };
        let is_flattened = finer.len() > coarser.len();
        // A readout that both have stays the fastest axis.
        let movable = finer.len() - usize::from(is_flattened && coarser.len() > 1);
        let (mut orders, mut reversed) = (Vec::new(), None);
        for mut order in permutations(movable) {
            let is_reversed = movable > 1 && order.iter().copied().eq((0..movable).rev());
            order.extend(movable..finer.len());
            let permuted: Vec<_> = order.iter().map(|&axis| finer[axis]).collect();
            if !is_flattened && permuted != *finer {
                continue;
            }
            let mut axes = vec![(1, 0); finer.len()];
            for (place, &axis) in order.iter().enumerate() {
                if are_points_finer {
                    axes[axis] = (finer[axis], stride(&permuted, place));
                } else {
                    axes[place] = (finer[axis], stride(finer, axis));
                }
            }
            if is_reversed {
                reversed = Some(orders.len());
            }
            orders.push(Order { axes });
        }
        Self {
            orders,
            reversed,
            is_doubtful: false,
        }
    }

    pub fn has_choice(&self) -> bool {
        self.orders.len() > 1
    }

    /// The usual order, unless another is clearly better for these `magnitudes`, which are as stored.
    /// A correlation below `least` counts as none.
    pub fn choose(&self, points: ArrayView2<'_, f64>, magnitudes: &[f64], least: f64) -> Choice {
        let radius = |point: usize| points.row(point).dot(&points.row(point)).sqrt();
        let picks = picks(magnitudes.len());
        let radii: Vec<_> = picks.iter().map(|&point| radius(point)).collect();
        let centring = |order: &Order| {
            let stored = picks.iter().map(|&point| magnitudes[order.stored(point)]);
            Centring::of(radii.iter().copied().zip(stored))
        };
        let scores: Vec<_> = self.orders.iter().map(centring).collect();
        let mut evident = scores.clone();
        evident.retain(|score| score.is_evident() && score.correlation >= least);
        let is_beaten = |own: Centring| evident.iter().any(|one| one.is_clearly_better_than(own));
        let mut left: Vec<_> = (0..scores.len()).collect();
        left.retain(|&index| !is_beaten(scores[index]));
        let reversed = self.reversed.filter(|index| left.contains(index));
        match (&left[..], reversed) {
            _ if self.is_doubtful && evident.is_empty() => Choice::Unconfirmed,
            ([0, ..], Some(_)) if self.is_doubtful => Choice::Open,
            ([0, ..], _) => Choice::AsGiven,
            (_, Some(index)) | (&[index], None) => Choice::Other(self.orders[index].clone()),
            _ => Choice::Open,
        }
    }
}
