//! Counts the bytes that are held on a device, and keeps them within its limits.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, LazyLock, Mutex, Weak};

use crate::lock::locked;
use crate::{Error, Result};

/// Caches leave this share to the driver, which rounds sizes up to whole pages.
pub(crate) const SHARES_FOR_THE_DRIVER: u64 = 32;

/// Holds copies on a device only for as long as nothing else needs the memory.
pub(crate) trait Cache: Send + Sync {
    fn bytes(&self) -> u64;

    /// Drops a copy, unless it has none.
    fn shrink(&self) -> bool;
}

/// A device's count, or that of a limited share of another budget.
#[derive(Clone)]
pub(crate) struct Budget(Arc<Account>);

struct Account {
    device: String,
    limit: u64,
    held: AtomicU64,
    peak: AtomicU64,
    parent: Option<Budget>,
    caches: Mutex<Vec<Weak<dyn Cache>>>,
}

/// Bytes that count as held until this is dropped.
pub(crate) struct Claim {
    budget: Budget,
    bytes: u64,
    _of_parent: Option<Box<Claim>>,
}

impl Budget {
    pub fn unlimited(device: &str) -> Self {
        Self::new(device, u64::MAX, None)
    }

    /// That of [`Device::cpu`](crate::Device::cpu).
    pub fn of_host() -> &'static Self {
        static HOST: LazyLock<Budget> = LazyLock::new(|| Budget::unlimited("cpu"));
        &HOST
    }

    /// Starts at zero. What it holds also counts here.
    pub fn limited(&self, limit: u64) -> Self {
        Self::new(&self.0.device, limit, Some(self.clone()))
    }

    fn new(device: &str, limit: u64, parent: Option<Self>) -> Self {
        Self(Arc::new(Account {
            device: device.into(),
            limit,
            held: AtomicU64::new(0),
            peak: AtomicU64::new(0),
            parent,
            caches: Mutex::default(),
        }))
    }

    fn with_ancestors(&self) -> impl Iterator<Item = &Self> {
        std::iter::successors(Some(self), |budget| budget.0.parent.as_ref())
    }

    /// The count of the whole device.
    pub fn root(&self) -> &Self {
        self.with_ancestors().last().unwrap_or(self)
    }

    pub fn is_of_same_device(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.root().0, &other.root().0)
    }

    /// The lowest limit that applies, if any does.
    pub fn limit(&self) -> Option<u64> {
        let limits = self.with_ancestors().map(|budget| budget.0.limit);
        limits.min().filter(|&limit| limit < u64::MAX)
    }

    pub fn held(&self) -> u64 {
        self.0.held.load(Relaxed)
    }

    pub fn peak(&self) -> u64 {
        self.0.peak.load(Relaxed)
    }

    /// What the limits leave, without shrinking a cache.
    pub fn remaining(&self) -> u64 {
        let left = |budget: &Self| budget.0.limit.saturating_sub(budget.held());
        self.with_ancestors().map(left).fold(u64::MAX, u64::min)
    }

    /// Shrinks caches until `bytes` more are within every limit, and if they can, the driver's share too.
    pub fn make_room(&self, bytes: u64) -> Result<()> {
        let ample = bytes.saturating_add(self.limit().unwrap_or(0) / SHARES_FOR_THE_DRIVER);
        while self.remaining() < ample && self.shrink_a_cache() {}
        for budget in self.with_ancestors() {
            while budget.held().saturating_add(bytes) > budget.0.limit {
                budget.shrink_or_refuse(bytes)?;
            }
        }
        Ok(())
    }

    pub fn claim(&self, bytes: u64) -> Result<Claim> {
        let Account { limit, held, .. } = &*self.0;
        let added = |held: u64| held.checked_add(bytes).filter(|total| total <= limit);
        let before = loop {
            match held.fetch_update(Relaxed, Relaxed, added) {
                Ok(before) => break before,
                Err(_) => self.shrink_or_refuse(bytes)?,
            }
        };
        let mut claim = Claim {
            budget: self.clone(),
            bytes,
            _of_parent: None,
        };
        if let Some(parent) = &self.0.parent {
            claim._of_parent = Some(Box::new(parent.claim(bytes)?));
        }
        self.0.peak.fetch_max(before + bytes, Relaxed);
        Ok(claim)
    }

    /// The figures are totals, so a limit below them cannot do.
    fn shrink_or_refuse(&self, bytes: u64) -> Result<()> {
        if self.shrink_a_cache() {
            Ok(())
        } else {
            Err(Error::OutOfMemory {
                device: self.0.device.clone(),
                needed: self.held().saturating_add(bytes),
                available: self.0.limit,
            })
        }
    }

    fn caches(&self) -> Vec<Arc<dyn Cache>> {
        let caches = locked(&self.0.caches);
        caches.iter().filter_map(Weak::upgrade).collect()
    }

    pub fn cached_bytes(&self) -> u64 {
        self.caches().iter().map(|cache| cache.bytes()).sum()
    }

    /// Returns whether any cache had something to drop.
    pub fn shrink_a_cache(&self) -> bool {
        self.caches().iter().any(|cache| cache.shrink())
    }

    pub fn register(&self, cache: &Arc<impl Cache + 'static>) {
        for budget in self.with_ancestors() {
            let mut caches = locked(&budget.0.caches);
            caches.retain(|cache| cache.strong_count() > 0);
            caches.push(Arc::downgrade(cache) as _);
        }
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        self.budget.0.held.fetch_sub(self.bytes, Relaxed);
    }
}
