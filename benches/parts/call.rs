//! The Rust side of `benches/python_call.py`.

use std::time::Instant;

use anyhow::Result;
use larmor::{Complex, Device, DeviceArray, Nufft, mri};

const CALLS: usize = 1000;
const QUEUED: usize = 100;

/// Prints the microseconds of radial2d's forward, waiting after each call and after many.
pub fn print(device: &Device) -> Result<()> {
    let k = mri::golden_angle(402, 512)?;
    let nufft = Nufft::<f32>::builder(&[256, 256], &k)
        .batch(32)
        .build(device)?;
    let mut x = DeviceArray::zeros(device, &[32, 256, 256])?;
    let mut y = DeviceArray::zeros(device, &[32, k.len()])?;
    x.fill(Complex::ONE)?;
    for calls in [1, QUEUED] {
        let mut times = vec![0.0; CALLS / calls];
        for time in &mut times {
            let start = Instant::now();
            (0..calls).try_for_each(|_| nufft.forward_into(&x, &mut y))?;
            device.synchronize()?;
            *time = 1e6 * start.elapsed().as_secs_f64() / calls as f64;
        }
        println!(
            "{}",
            times
                .select_nth_unstable_by(CALLS / calls / 2, f64::total_cmp)
                .1
        );
    }
    Ok(())
}
