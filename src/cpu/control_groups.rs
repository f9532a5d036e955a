//! The limits that Linux's control groups put on this process's memory, as Slurm, systemd and containers do.
//!
//! A limit may belong to any group above the process's own, and covers all processes below it. `sysinfo`
//! takes the usage from the process's own group alone, which misses the other ranks of a job.

use std::fs::read_to_string;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

/// The folder of a group that has the memory controller.
struct Group {
    folder: PathBuf,
    is_version_2: bool,
}

/// Lowers the machine's figures to what the process's groups allow.
pub(super) fn limited(total: u64, available: u64) -> (u64, u64) {
    static GROUPS: LazyLock<Vec<Group>> = LazyLock::new(|| {
        let read = |path| read_to_string(path).unwrap_or_default();
        find(&read("/proc/self/cgroup"), &read("/proc/self/mountinfo"))
    });
    limited_by(&GROUPS, total, available)
}

fn limited_by(groups: &[Group], machine: u64, mut available: u64) -> (u64, u64) {
    let mut total = machine;
    for group in groups {
        if let Some(limit) = group.limit().filter(|&limit| limit < machine) {
            total = total.min(limit);
            available = available.min(limit.saturating_sub(group.used()));
        }
    }
    (total, available)
}

/// The process's group and those above it, as far as they are mounted. The formats are those of cgroups(7) and proc_pid_mountinfo(5).
fn find(memberships: &str, mounts: &str) -> Vec<Group> {
    let has_memory = |controllers: &str| controllers.split(',').any(|name| name == "memory");
    let mut groups = Vec::new();
    for mount in mounts.lines() {
        let fields: Vec<&str> = mount.split(' ').collect();
        let [_, _, _, root, mount_point, .., "-", kind, _, options] = fields[..] else {
            continue;
        };
        let is_version_2 = match kind {
            "cgroup2" => true,
            "cgroup" if has_memory(options) => false,
            _ => continue,
        };
        for membership in memberships.lines() {
            let [_, controllers, path] = membership.splitn(3, ':').collect::<Vec<_>>()[..] else {
                continue;
            };
            let is_of_mount = if is_version_2 {
                controllers.is_empty()
            } else {
                has_memory(controllers)
            };
            // A container's mount begins at its own group.
            if is_of_mount && let Ok(below) = Path::new(path).strip_prefix(root) {
                groups.extend(below.ancestors().map(|path| Group {
                    folder: Path::new(mount_point).join(path),
                    is_version_2,
                }));
            }
        }
    }
    groups
}

impl Group {
    fn limit(&self) -> Option<u64> {
        // Above `memory.high`, a process is throttled until it all but stops. Both may read "max".
        let files: &[&str] = if self.is_version_2 {
            &["memory.max", "memory.high"]
        } else {
            &["memory.limit_in_bytes"]
        };
        let read = |file: &&str| {
            read_to_string(self.folder.join(file))
                .ok()?
                .trim()
                .parse()
                .ok()
        };
        files.iter().filter_map(read).min()
    }

    /// Without the page cache, which gives way.
    fn used(&self) -> u64 {
        let keys = if self.is_version_2 {
            ["anon", "shmem"]
        } else {
            ["total_rss", "total_shmem"]
        };
        let table = read_to_string(self.folder.join("memory.stat")).unwrap_or_default();
        (table.lines().filter_map(|line| line.split_once(' ')))
            .filter(|(key, _)| keys.contains(key))
            .filter_map(|(_, bytes)| bytes.parse::<u64>().ok())
            .sum()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// On a machine with 1000 bytes, of which 900 are free. In `mounts`, `@` stands for the folder of the `files`.
    fn figures(memberships: &str, mounts: &str, files: &[(&str, &str)]) -> (u64, u64) {
        let folder = tempfile::tempdir().unwrap();
        for (name, text) in files {
            let path = folder.path().join(name);
            std::fs::create_dir_all(path.parent().unwrap()).unwrap();
            std::fs::write(path, text).unwrap();
        }
        let mounts = mounts.replace('@', folder.path().to_str().unwrap());
        limited_by(&find(memberships, &mounts), 1000, 900)
    }

    const UNIFIED: &str = "22 1 8:1 / / rw shared:1 - ext4 /dev/sda1 rw\n\
        35 24 0:30 / @ rw,nosuid shared:9 - cgroup2 cgroup2 rw,nsdelegate\n";

    #[test]
    fn a_jobs_limit_counts_with_what_its_other_tasks_hold() {
        let files = [
            ("job/memory.max", "400\n"),
            (
                "job/memory.stat",
                "anon 150\nfile 240\nshmem 10\nanon_thp 100\n",
            ),
            ("job/step/task/memory.max", "max\n"),
            ("job/step/task/memory.stat", "anon 50\n"),
            ("other/memory.max", "100\n"),
        ];
        assert_eq!(figures("0::/job/step/task\n", UNIFIED, &files), (400, 240));
        assert_eq!(figures("0::/elsewhere\n", UNIFIED, &files), (1000, 900));
        assert_eq!(figures("", "", &files), (1000, 900));
    }

    #[test]
    fn the_lowest_limit_counts_even_if_it_only_throttles() {
        let files = [
            ("user.slice/memory.max", "500\n"),
            ("user.slice/memory.stat", "anon 450\n"),
            ("user.slice/run.scope/memory.max", "max\n"),
            ("user.slice/run.scope/memory.high", "200\n"),
        ];
        assert_eq!(
            figures("0::/user.slice/run.scope\n", UNIFIED, &files),
            (200, 50)
        );
    }

    #[test]
    fn version_1_counts_also_in_a_container() {
        let memberships = "5:cpu,cpuacct:/other\n4:memory:/slurm/job\n0::/other\n";
        let files = [
            ("memory.limit_in_bytes", "9223372036854771712\n"),
            ("other/memory.limit_in_bytes", "100\n"),
            ("slurm/job/memory.limit_in_bytes", "300\n"),
            (
                "slurm/job/memory.stat",
                "rss 5\ntotal_cache 200\ntotal_rss 70\n",
            ),
        ];
        for mounts in [
            "40 30 0:35 / @ rw shared:17 - cgroup cgroup rw,memory",
            "40 30 0:35 /slurm/job @/slurm/job ro - cgroup cgroup rw,memory",
        ] {
            assert_eq!(figures(memberships, mounts, &files), (300, 230));
        }
    }
}
