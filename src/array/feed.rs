//! Lends a device the entries of an array, a group at a time, wherever the array is kept.

use std::sync::{Arc, Mutex, MutexGuard, OnceLock};

use super::{Buffer, DeviceArray, DeviceView, Scratch};
use crate::backend::Pinned;
use crate::budget::Cache;
use crate::lock::locked;
use crate::{Device, Element, Result};

/// The whole array is on the device or on the host. Zeros fill the last group.
pub(crate) struct Feed<'a, E> {
    /// First, because it may pin or alias the whole.
    way: Way<E>,
    whole: DeviceView<'a, E>,
    group: usize,
}

enum Way<E> {
    /// Every group is ready on the device: as an alias of the whole, or as a copy where it needs
    /// padding or is the only one.
    Ready(Vec<DeviceArray<E>>),
    /// The whole is on a device that cannot address its groups, so each is copied out of it.
    Copied(Scratch<E>),
    Streamed(Box<Stream<E>>),
}

impl<E: Element> Way<E> {
    /// # Safety
    /// The result must not outlive the memory of `whole`, which must not be written meanwhile.
    unsafe fn new(whole: &DeviceArray<E>, device: &Device, group: usize) -> Result<Self> {
        let shape = [&[group], whole.entry_shape()].concat();
        let (count, mut groups) = (whole.entries().div_ceil(group), Vec::new());
        if whole.device() == device {
            for index in 0..whole.entries() / group {
                // SAFETY: the caller vouches for the whole, and a feed lends its groups only to read.
                match unsafe { whole.alias_entries(index * group..(index + 1) * group) }? {
                    Some(alias) => groups.push(alias.moved_to(device)?),
                    None => return Ok(Self::Copied(Scratch::new(device, &shape)?)),
                }
            }
        } else if count > 1 {
            let slot = || DeviceArray::zeros(device, &shape);
            let slots = Mutex::new([slot()?, slot()?]);
            device.synchronize()?;
            return Ok(Self::Streamed(Box::new(Stream {
                device: device.clone(),
                slots,
                shape,
                kept: None,
                pinned: OnceLock::new(),
            })));
        }
        if groups.len() < count {
            let mut last = DeviceArray::zeros(device, &shape)?;
            last.assign_group(whole, count - 1)?;
            groups.push(last);
        }
        Ok(Self::Ready(groups))
    }
}

/// Takes groups from the host to a GPU.
struct Stream<E> {
    device: Device,
    /// No queued work uses the first, so it can be written while the GPU reads the other.
    slots: Mutex<[DeviceArray<E>; 2]>,
    shape: Vec<usize>,
    kept: Option<Arc<Kept<E>>>,
    pinned: OnceLock<Option<Pinned>>,
}

/// The groups that stay on the GPU, while it has room.
struct Kept<E> {
    /// Every start of this order is spread evenly, so that work on the kept groups hides uploads.
    order: Vec<usize>,
    copies: Mutex<Vec<Arc<DeviceArray<E>>>>,
}

impl<E: Element> Cache for Kept<E> {
    fn bytes(&self) -> u64 {
        locked(&self.copies).iter().map(|copy| copy.bytes()).sum()
    }

    fn shrink(&self) -> bool {
        let last = locked(&self.copies).pop();
        last.is_some()
    }
}

impl<'a, E: Element> Feed<'a, E> {
    /// For an array that is read once or twice. A `group` has at least one entry.
    pub fn new(whole: impl Into<DeviceView<'a, E>>, device: &Device, group: usize) -> Result<Self> {
        let whole = whole.into();
        // SAFETY: the view only lets the whole be read, and the feed drops it after the way.
        let way = unsafe { Way::new(&whole, device, group) }?;
        Ok(Self { way, whole, group })
    }

    /// For an array that is read in every iteration. A GPU keeps the groups that it has room for.
    pub fn keeping(
        whole: impl Into<DeviceView<'a, E>>,
        device: &Device,
        group: usize,
    ) -> Result<Self> {
        let mut feed = Self::new(whole, device, group)?;
        if let Way::Streamed(stream) = &mut feed.way {
            let mut order: Vec<_> = (0..feed.whole.entries().div_ceil(group)).collect();
            order.sort_by_key(|index| index.reverse_bits());
            let copies = Mutex::default();
            device
                .budget()
                .register(stream.kept.insert(Arc::new(Kept { order, copies })));
            stream.keep_more(&feed.whole)?;
        }
        Ok(feed)
    }

    pub fn whole(&self) -> &DeviceArray<E> {
        &self.whole
    }

    /// How many entries a group has.
    pub fn group(&self) -> usize {
        self.group
    }

    pub fn groups(&self) -> usize {
        self.whole().entries().div_ceil(self.group)
    }

    /// Calls `reader` with the group of this number.
    pub fn lend<R>(
        &self,
        index: usize,
        reader: impl FnOnce(&DeviceArray<E>) -> Result<R>,
    ) -> Result<R> {
        match &self.way {
            Way::Ready(groups) => reader(&groups[index]),
            Way::Copied(scratch) => scratch.lend(|group| {
                group.assign_group(self.whole(), index)?;
                reader(group)
            }),
            Way::Streamed(stream) => match stream.kept_copy(self.whole(), index)? {
                Some(group) => reader(&group),
                None => reader(&stream.upload(self.whole(), index)?[1]),
            },
        }
    }
}

impl<E: Element> Stream<E> {
    fn kept_copy(
        &self,
        whole: &DeviceArray<E>,
        index: usize,
    ) -> Result<Option<Arc<DeviceArray<E>>>> {
        let find = || {
            let kept = self.kept.as_ref()?;
            let place = kept.order.iter().position(|&group| group == index)?;
            locked(&kept.copies).get(place).cloned()
        };
        if let Some(copy) = find() {
            return Ok(Some(copy));
        }
        self.keep_more(whole)?;
        Ok(find())
    }

    fn keep_more(&self, whole: &DeviceArray<E>) -> Result<()> {
        let Some(kept) = &self.kept else {
            return Ok(());
        };
        let bytes = (self.shape.iter().product::<usize>() * size_of::<E>()) as u64;
        loop {
            // The lock is not held while allocating, which may shrink this cache.
            let place = locked(&kept.copies).len();
            if place == kept.order.len() || self.device.fillable_bytes()? < bytes {
                return Ok(());
            }
            let Ok(mut copy) = DeviceArray::zeros(&self.device, &self.shape) else {
                return Ok(());
            };
            copy.assign_group(whole, kept.order[place])?;
            match &mut *locked(&kept.copies) {
                copies if copies.len() == place => copies.push(Arc::new(copy)),
                _ => return Ok(()),
            }
        }
    }

    /// Puts a group in the second slot, while the GPU works on what came before.
    fn upload(
        &self,
        whole: &DeviceArray<E>,
        index: usize,
    ) -> Result<MutexGuard<'_, [DeviceArray<E>; 2]>> {
        let (mut slots, values) = (locked(&self.slots), whole.host()?);
        // Pinning takes as long as a transfer or two.
        if let (Some(gpu), Some(_)) = (self.device.gpu(), &self.kept) {
            // SAFETY: a feed drops this before the whole.
            self.pinned
                .get_or_init(|| unsafe { gpu.pin(bytemuck::cast_slice(values)) });
        }
        let run = whole.run_of(index, &slots[0]);
        let is_full = run.len() == slots[0].len();
        match &mut slots[0].buffer {
            // SAFETY: all work on this slot was waited for, before the other one was lent.
            Buffer::Gpu(memory) if is_full => unsafe {
                memory.write_beside(bytemuck::cast_slice(&values[run]))?;
            },
            _ => slots[0].assign_group(whole, index)?,
        }
        self.device.synchronize()?;
        slots.rotate_left(1);
        Ok(slots)
    }
}

#[test]
fn a_gpu_keeps_what_fits_and_streams_the_rest() -> Result<()> {
    const ENTRY: usize = 4000;
    let values =
        ndarray::Array2::from_shape_fn((15, ENTRY / 4), |(entry, at)| (1000 * entry + at) as f32);
    let whole = DeviceArray::from_host(&Device::cpu(), &values)?;
    for (unlimited, probe) in crate::backend::testing::watched_devices(|_| ()) {
        // Two slots, and five of the eight groups.
        let device = unlimited.with_memory_limit(15 * ENTRY as u64);
        let feed = Feed::keeping(&whole, &device, 2)?;
        let streamed_groups = || {
            let (before, mut copy) = (
                probe.counts(),
                DeviceArray::zeros(&unlimited, &[16, ENTRY / 4])?,
            );
            for index in 0..feed.groups() {
                feed.lend(index, |group| copy.set_group(group, index))?;
            }
            let copy = copy.to_host()?.into_flat().to_vec();
            assert!(copy.iter().eq(values.iter().chain(&[0.0; ENTRY / 4])));
            Result::Ok((probe.counts().streamed_bytes - before.streamed_bytes) / (2 * ENTRY))
        };
        // The last group is short, so it goes in order.
        assert_eq!(streamed_groups()?, 2);
        let other = DeviceArray::<f32>::zeros(&device, &[ENTRY])?;
        assert_eq!(streamed_groups()?, 4);
        drop(other);
        assert_eq!(streamed_groups()?, 2);
        // This is within the limit, but for the driver's share.
        let _last = DeviceArray::<f32>::zeros(&device, &[ENTRY / 5])?;
        assert_eq!(streamed_groups()?, 3);
    }
    Ok(())
}
