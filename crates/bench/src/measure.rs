//! What one run of a program costs.

use std::fmt;
use std::fs::{self, File};
use std::path::Path;
use std::process::Command;
use std::time::Instant;

/// Does a run of the given number. It owns the servers that it needs, so that several can take turns.
pub type Trial<'a> = Box<dyn Fn(u8) -> Cost + 'a>;

#[derive(Clone, Copy)]
pub struct Cost {
    pub wall_seconds: f64,
    /// The program's own, without the server's.
    pub cpu_seconds: f64,
    /// Of all else on the machine meanwhile, which is mostly the servers.
    pub others_cpu_seconds: f64,
    pub peak_megabytes: f64,
}

impl Cost {
    pub fn median(costs: &[Self]) -> Self {
        let median = |part: fn(&Self) -> f64| {
            let mut values: Vec<_> = costs.iter().map(part).collect();
            values.sort_by(f64::total_cmp);
            f64::midpoint(values[(values.len() - 1) / 2], values[values.len() / 2])
        };
        Self {
            wall_seconds: median(|cost| cost.wall_seconds),
            cpu_seconds: median(|cost| cost.cpu_seconds),
            others_cpu_seconds: median(|cost| cost.others_cpu_seconds),
            peak_megabytes: median(|cost| cost.peak_megabytes),
        }
    }
}

impl fmt::Display for Cost {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { wall_seconds, cpu_seconds, others_cpu_seconds, peak_megabytes } = self;
        write!(
            formatter,
            "{wall_seconds:.2} s ({cpu_seconds:.2} s of CPU and {others_cpu_seconds:.2} s of others', {peak_megabytes:.0} MB)"
        )
    }
}

/// Runs the command under GNU time, which alone can tell one child's peak memory from another's.
pub fn measure(command: &Command, stdout: File, scratch: &Path) -> Cost {
    let usage_path = scratch.join("usage");
    let mut timed = Command::new("/usr/bin/time");
    timed.args(["--format=%U %S %M", "--output"]).arg(&usage_path).arg(command.get_program());
    timed.args(command.get_args()).stdout(stdout).env_clear();
    timed.envs(command.get_envs().filter_map(|(name, value)| Some((name, value?))));

    let (busy_before, start) = (busy_seconds(), Instant::now());
    let output = timed.output().expect("GNU time runs");
    let (wall_seconds, busy) = (start.elapsed().as_secs_f64(), busy_seconds() - busy_before);
    assert!(output.status.success(), "{command:?} failed:\n{}", String::from_utf8_lossy(&output.stderr));

    let usage = fs::read_to_string(usage_path).unwrap();
    let numbers: Vec<f64> = usage.split_whitespace().map(|number| number.parse().unwrap()).collect();
    let (cpu_seconds, peak_megabytes) = (numbers[0] + numbers[1], numbers[2] / 1024.0);
    Cost { wall_seconds, cpu_seconds, others_cpu_seconds: (busy - cpu_seconds).max(0.0), peak_megabytes }
}

/// Of all cores since the machine started.
fn busy_seconds() -> f64 {
    const TICKS_A_SECOND: f64 = 100.0;
    let totals = fs::read_to_string("/proc/stat").expect("the benchmark needs Linux's /proc");
    let ticks: Vec<f64> = totals.split_whitespace().skip(1).map_while(|ticks| ticks.parse().ok()).collect();
    let [user, nice, system, _idle, _waiting, interrupts, soft_interrupts, ..] = ticks[..] else {
        panic!("/proc/stat has too few fields")
    };
    (user + nice + system + interrupts + soft_interrupts) / TICKS_A_SECOND
}
