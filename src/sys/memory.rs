//! Keeps the process small, by giving back the memory that it has needed only for a while.

use std::fs::{self, File};

use nix::fcntl::{PosixFadviseAdvice, posix_fadvise};
use nix::libc;

const OWN_BINARY: &str = "/proc/self/exe";
/// Up to this much of the program may stay in memory, in KiB.
const RESIDENT_CODE: u64 = 5 << 10;

/// Keeps glibc from holding on to freed download buffers, as it otherwise does in a heap for each thread.
///
/// Call it before any thread starts.
#[allow(unsafe_code)]
pub fn limit_heaps() {
    #[cfg(target_env = "gnu")]
    for (parameter, value) in [(libc::M_ARENA_MAX, 2), (libc::M_MMAP_THRESHOLD, 128 << 10)] {
        // SAFETY: it takes no pointer, and only tunes later allocations.
        unsafe { libc::mallopt(parameter, value) };
    }
}

/// Returns the heap's free pages to the kernel.
#[allow(unsafe_code)]
pub fn trim_heap() {
    // SAFETY: it takes no pointer, and touches only memory that has been freed.
    #[cfg(target_env = "gnu")]
    unsafe {
        libc::malloc_trim(0)
    };
}

/// Drops the program's pages if many are in memory, and has those that are still needed read back one by one.
///
/// The kernel reads and maps a program in blocks of up to 2 MiB, so a start alone brings in most of it. This is only
/// advice, and a kernel before 5.4 does not take it.
#[allow(unsafe_code)]
pub fn trim_code() {
    if resident_code().is_none_or(|size| size <= RESIDENT_CODE) {
        return;
    }
    let mappings = own_mappings().unwrap_or_default();
    // The blocks that are not mapped go first, or they would be mapped next.
    if let Ok(binary) = File::open(OWN_BINARY) {
        let _ = posix_fadvise(binary, 0, 0, PosixFadviseAdvice::POSIX_FADV_DONTNEED);
    }
    for advice in [libc::MADV_RANDOM, libc::MADV_PAGEOUT] {
        for (start, end) in &mappings {
            // SAFETY: neither advice changes what the memory holds.
            unsafe { libc::madvise(std::ptr::without_provenance_mut(*start), end - start, advice) };
        }
    }
}

fn resident_code() -> Option<u64> {
    let status = fs::read_to_string("/proc/self/status").ok()?;
    status.lines().find_map(|line| line.strip_prefix("RssFile:"))?.split_whitespace().next()?.parse().ok()
}

/// The first and the last address of each mapping of the program's file.
fn own_mappings() -> Option<Vec<(usize, usize)>> {
    let path = fs::read_link(OWN_BINARY).ok()?;
    let maps = fs::read_to_string("/proc/self/maps").ok()?;
    let addresses = |line: &str| {
        let (start, end) = line.split_once(' ')?.0.split_once('-')?;
        Some((usize::from_str_radix(start, 16).ok()?, usize::from_str_radix(end, 16).ok()?))
    };
    maps.lines().filter(|line| line.ends_with(&*path.to_string_lossy())).map(addresses).collect()
}
