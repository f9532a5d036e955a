//! Finds the navigators of a sequence that does not label them. A train is the readouts after one excitation.

use std::ops::Range;

use super::paths::Path;

/// The lines that repeat each other before a train moves on. Those of several echoes go on repeating.
fn leading(train: &[Path]) -> usize {
    let mut runs = train.chunk_by(|a, b| a.line() == b.line()).map(<[_]>::len);
    match (runs.next(), runs.next()) {
        (Some(first), Some(second)) if first > second => first,
        _ => 0,
    }
}

fn is_on_one_line(train: &[Path]) -> bool {
    train.iter().all(|path| path.line() == train[0].line())
}

/// The places at which all of these `trains` measure the same, while at others they are on different lines.
fn fixed_places(trains: &[&[Path]], ids: &[&[usize]]) -> Vec<usize> {
    let length = trains.first().map_or(0, |train| train.len());
    let moves = |place: usize| {
        trains
            .iter()
            .any(|train| train[place].line() != trains[0][place].line())
    };
    if trains.iter().any(|train| train.len() != length) || !(0..length).any(moves) {
        return Vec::new();
    }
    let is_fixed = |&place: &usize| {
        trains[0][place].is_central() && ids.iter().all(|own| own[place] == ids[0][place])
    };
    (0..length).filter(is_fixed).collect()
}

/// For each of the `paths`, whether it is one. `ids` are the same for those that are played alike.
pub(super) fn find(paths: &[Path], ids: &[usize], trains: &[Range<usize>]) -> Vec<bool> {
    let (single, moving): (Vec<_>, Vec<_>) = trains
        .iter()
        .cloned()
        .partition(|train| is_on_one_line(&paths[train.clone()]));
    let mut is_navigator = vec![false; paths.len()];
    // A train that was played without its phase encoding.
    for train in single {
        if !moving.is_empty() && train.len() > 1 && paths[train.start].is_central() {
            is_navigator[train].fill(true);
        }
    }
    let moving_paths: Vec<_> = moving.iter().map(|train| &paths[train.clone()]).collect();
    let moving_ids: Vec<_> = moving.iter().map(|train| &ids[train.clone()]).collect();
    let fixed = fixed_places(&moving_paths, &moving_ids);
    for train in moving {
        for place in (0..leading(&paths[train.clone()])).chain(fixed.iter().copied()) {
            is_navigator[train.start + place] = true;
        }
    }
    is_navigator
}
