//! Which of its machine's devices a rank takes.

use super::Ranks;
use crate::{Device, DeviceInfo, Error, Result};

impl Ranks {
    /// Opens the device of this [name](Device#impl-FromStr-for-Device). For `best`, `cuda` or `opencl`,
    /// the ranks of a machine take its GPUs in turn. Those that share the CPU, or one of several GPUs,
    /// get even [limits](Device::with_memory_limit) on its memory.
    ///
    /// # Errors
    /// [`InvalidArgument`](crate::Error::InvalidArgument) for another name, or
    /// [`DeviceUnavailable`](crate::Error::DeviceUnavailable).
    pub fn device(&self, name: &str) -> Result<Device> {
        let (rank, count) = (self.local_rank(), self.local_count());
        if count == 1 {
            return name.parse();
        }
        let name = name.to_ascii_lowercase();
        let list = if name == "cpu" {
            Vec::new()
        } else {
            Device::list()
        };
        let (device, sharers) = open(&name, list, rank, count, str::parse::<Device>)?;
        // A launcher may show each rank only its own GPU.
        let sharers = sharers.unwrap_or(if device.info().is_gpu { 1 } else { count });
        Ok(match sharers {
            1 => device,
            _ => device.with_memory_limit(device.info().memory_bytes / sharers as u64),
        })
    }
}

/// Opens the device that [`place`] gives. For `best`, it passes over GPUs that do not open, as a single process does.
fn open<D>(
    name: &str,
    mut list: Vec<DeviceInfo>,
    rank: usize,
    count: usize,
    open_named: impl Fn(&str) -> Result<D>,
) -> Result<(D, Option<usize>)> {
    loop {
        let (placed, sharers) = place(name, &list, rank, count);
        match (
            open_named(placed),
            list.iter().position(|info| info.name == placed),
        ) {
            (Err(Error::DeviceUnavailable { .. }), Some(index)) if name == "best" => {
                _ = list.remove(index)
            }
            (device, _) => return Ok((device?, sharers)),
        }
    }
}

/// The device of one among `count` ranks, and how many of them take it if there was a choice.
fn place<'a>(
    name: &'a str,
    list: &'a [DeviceInfo],
    rank: usize,
    count: usize,
) -> (&'a str, Option<usize>) {
    let is_named = |info: &&DeviceInfo| {
        info.is_gpu && (name == "best" || info.name.split(':').next() == Some(name))
    };
    // One GPU may be listed for each kind of driver.
    let kind = list.iter().find(is_named).map(|info| info.kind);
    let gpus: Vec<_> = list
        .iter()
        .filter(is_named)
        .filter(|info| Some(info.kind) == kind)
        .collect();
    match rank.checked_rem(gpus.len()) {
        Some(index) => (
            &gpus[index].name,
            (gpus.len() > 1).then(|| (count - index).div_ceil(gpus.len())),
        ),
        None => (name, None),
    }
}

#[test]
fn ranks_take_the_gpus_of_the_first_driver_that_opens_in_turn() {
    use crate::DeviceKind::{Cpu, Cuda, OpenCl};
    let info = |(name, kind, is_gpu): (&str, _, _)| DeviceInfo {
        name: name.into(),
        kind,
        is_gpu,
        ..Device::cpu().info().clone()
    };
    let list = [
        ("cpu", Cpu, false),
        ("cuda:0", Cuda, true),
        ("cuda:1", Cuda, true),
        ("opencl:0", OpenCl, true),
        ("opencl:1", OpenCl, false),
    ]
    .map(info);
    let of_three = |name, list| [0, 1, 2].map(|rank| place(name, list, rank, 3));
    assert_eq!(
        of_three("best", &list),
        [
            ("cuda:0", Some(2)),
            ("cuda:1", Some(1)),
            ("cuda:0", Some(2))
        ]
    );
    assert_eq!(of_three("opencl", &list), [("opencl:0", None); 3]);
    assert_eq!(of_three("cuda:1", &list), [("cuda:1", None); 3]);
    assert_eq!(of_three("best", &list[..1]), [("best", None); 3]);

    let without_cuda = |name: &str| match name {
        "cuda:0" | "cuda:1" => Err(Error::DeviceUnavailable {
            device: name.into(),
            reason: "NVRTC is too old".into(),
        }),
        _ => Ok(name.to_owned()),
    };
    for rank in 0..3 {
        let opened = |name| open(name, list.to_vec(), rank, 3, without_cuda);
        assert_eq!(opened("best").unwrap(), ("opencl:0".into(), None));
        assert!(opened("cuda").is_err());
    }
}
