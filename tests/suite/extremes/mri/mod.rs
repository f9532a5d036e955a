//! Extreme arguments for every public call of `larmor::mri`.

mod arguments;
mod operators;
mod reconstruction;
mod scan;
mod tools;

use super::draw::sweep;
use scan::Scan;

#[test]
fn a_sweep_of_mri_calls_gives_results_or_errors() {
    sweep(600, |draw| {
        tools::coils(draw);
        tools::distortion(draw);
        let Some(scan) = Scan::new(draw) else { return };
        tools::phantom(draw, &scan.k);
        tools::delays(draw, &scan.k);
        operators::stacked(draw, &scan);
        operators::encoding(draw, &scan);
        reconstruction::reconstruction(draw, &scan);
        // These take turns, since the last two run most of their code.
        if draw.rng.bool() {
            operators::on_a_plan(draw, &scan)
        } else {
            reconstruction::weights_and_maps(draw, &scan)
        }
    });
}
