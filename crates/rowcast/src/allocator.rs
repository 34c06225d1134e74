//! Keeps a server's resident memory from creeping up.
//!
//! glibc has up to eight heaps for each core, and lets each keep more of what is freed once it has seen a
//! large block. A server's threads come and go, so in time every heap holds the most that any thread needed.

/// Call before any thread starts. What the environment sets is left alone.
#[cfg(all(target_os = "linux", target_env = "gnu"))]
#[expect(unsafe_code, reason = "no crate offers mallopt safely")]
pub fn limit_what_it_keeps() {
    const MOST_HEAPS: i32 = 2;
    /// A larger block is mapped by itself, and goes back to the system when it is freed.
    const LARGEST_HEAP_BLOCK_BYTES: i32 = 128 << 10;

    let settings = [
        ("MALLOC_ARENA_MAX", libc::M_ARENA_MAX, MOST_HEAPS),
        ("MALLOC_MMAP_THRESHOLD_", libc::M_MMAP_THRESHOLD, LARGEST_HEAP_BLOCK_BYTES),
    ];
    for (variable, setting, value) in settings {
        if std::env::var_os(variable).is_none() {
            // SAFETY: it takes two integers, and no other thread allocates yet.
            unsafe { libc::mallopt(setting, value) };
        }
    }
}

#[cfg(not(all(target_os = "linux", target_env = "gnu")))]
pub fn limit_what_it_keeps() {}
