//! Keeps a server's resident memory from creeping up.
//!
//! glibc has up to eight heaps for each core, and lets each keep more of what is freed once it has seen a
//! large block. A server's threads come and go, so in time every heap holds the most that any thread needed.

/// Call before any other thread starts. What the environment sets is left alone.
#[cfg(all(target_os = "linux", target_env = "gnu"))]
#[expect(unsafe_code, reason = "no crate offers these calls safely")]
pub fn keep_lean() {
    const MOST_HEAPS: i32 = 2;
    /// Above the buffers that pass between threads: a block that is mapped by itself costs a fault for each page.
    const LARGEST_HEAP_BLOCK_BYTES: i32 = 2 << 20;
    const MOST_SPARE_BYTES_A_HEAP: i32 = 4 << 20;
    const GIVE_BACK_EVERY: std::time::Duration = std::time::Duration::from_secs(10);

    for (variable, setting, value) in [
        ("MALLOC_ARENA_MAX", libc::M_ARENA_MAX, MOST_HEAPS),
        ("MALLOC_MMAP_THRESHOLD_", libc::M_MMAP_THRESHOLD, LARGEST_HEAP_BLOCK_BYTES),
        ("MALLOC_TRIM_THRESHOLD_", libc::M_TRIM_THRESHOLD, MOST_SPARE_BYTES_A_HEAP),
    ] {
        if std::env::var_os(variable).is_none() {
            // SAFETY: it takes two integers, and no other thread allocates yet.
            unsafe { libc::mallopt(setting, value) };
        }
    }
    let give_back = || {
        loop {
            std::thread::sleep(GIVE_BACK_EVERY);
            // SAFETY: it locks each heap, and touches only pages that are free.
            unsafe { libc::malloc_trim(0) };
        }
    };
    // Without it the server only keeps more memory.
    let _ = std::thread::Builder::new().name("trim".into()).spawn(give_back);
}

#[cfg(not(all(target_os = "linux", target_env = "gnu")))]
pub fn keep_lean() {}
