//! Times the sparse, dense, sorting and half-precision parts, the FFT, and stacks.
//!
//! ```text
//! cargo bench -F io --bench parts -- field DEVICE          a 128³ field map with each preconditioner
//! cargo bench -F io --bench parts -- fft                   the CPU's FFT against rustfft
//! cargo bench -F io --bench parts -- half DEVICE           the normal operator in half precision
//! cargo bench -F io --bench parts -- stack DEVICE [COILS]  a stack of stars against the 3D plan
//! cargo bench -F io --bench parts -- cases DEVICE FOLDER   larmor's side of `against_peers.py`
//! cargo bench -F io --bench parts -- call DEVICE           Rust's side of `benches/python_call.py`
//! ```

mod call;
mod cases;
mod fft;
mod field;
mod half;
mod stack;
#[path = "../workloads/mod.rs"]
#[allow(dead_code, reason = "only the SENSE workloads are used")]
mod workloads;

use std::path::Path;
use std::time::Instant;

use anyhow::Result;
use larmor::Device;

const TURNS: usize = 5;

/// The median over some turns, each of `repeats` runs back to back, after one run to warm up.
fn milliseconds(
    device: &Device,
    repeats: usize,
    mut job: impl FnMut() -> larmor::Result<()>,
) -> Result<f64> {
    milliseconds_in_turn(device, TURNS, repeats, |_| job()).map(|[time]| time)
}

/// The same for each of `N` jobs, by number. They alternate, so that all meet the same load on the machine.
fn milliseconds_in_turn<const N: usize>(
    device: &Device,
    turns: usize,
    repeats: usize,
    mut job: impl FnMut(usize) -> larmor::Result<()>,
) -> Result<[f64; N]> {
    (0..N).try_for_each(&mut job)?;
    let mut times = [const { Vec::new() }; N];
    for number in (0..N).cycle().take(N * turns) {
        device.synchronize()?;
        let start = Instant::now();
        (0..repeats).try_for_each(|_| job(number))?;
        device.synchronize()?;
        times[number].push(1e3 * start.elapsed().as_secs_f64() / repeats as f64);
    }
    Ok(times.map(|mut times| *times.select_nth_unstable_by(turns / 2, f64::total_cmp).1))
}

fn main() -> Result<()> {
    let arguments = Vec::from_iter(std::env::args().skip(1).filter(|word| word != "--bench"));
    match Vec::from_iter(arguments.iter().map(String::as_str))[..] {
        ["field", device] => field::compare(&device.parse()?),
        ["fft"] => fft::compare(),
        ["half", device] => half::compare(&device.parse()?),
        ["stack", device] => stack::compare(&device.parse()?, &[1, 8]),
        ["stack", device, coils] => stack::compare(&device.parse()?, &[coils.parse()?]),
        ["call", device] => call::print(&device.parse()?),
        ["cases", device, folder] => cases::run(&device.parse()?, Path::new(folder)),
        _ => {
            println!(
                "give `field DEVICE`, `fft`, `half DEVICE`, `stack DEVICE`, `call DEVICE` or `cases DEVICE FOLDER`"
            );
            Ok(())
        }
    }
}
