//! The last hour's figures, in memory.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use rowcast_model::UnixMicros;
use rowcast_streams::Instance;
use serde::Serialize;

use crate::{SiteStanding, nodes};

pub const SAMPLE_EVERY: Duration = Duration::from_secs(5);
const KEPT_MILLIS: i64 = 3_600_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    /// Its log's bytes, and their growth.
    Source,
    /// Its lag in seconds, and the events that it sends.
    Stream,
    /// Of all sites together: the pending changes, and the rows that this server syncs.
    Sites,
}

/// Milliseconds since 1970, a level, and a rate a second.
pub type Point = (i64, f64, f64);

#[derive(Default)]
struct Series {
    points: VecDeque<Point>,
    count: u64,
}

#[derive(Default)]
pub struct Charts(BTreeMap<(Kind, String), Series>);

impl Charts {
    pub fn sample(&mut self, instance: &Instance, sites: &[SiteStanding]) {
        let sources = instance
            .sources()
            .into_iter()
            .map(|it| (Kind::Source, it.name, it.log_bytes as f64, it.log_bytes));
        let streams = instance
            .all_streams()
            .into_iter()
            .map(|it| (Kind::Stream, it.name, it.lag_seconds, it.sent_events));
        let sites = (!sites.is_empty()).then(|| {
            let pending = nodes(sites).iter().map(|node| node.pending as f64).sum();
            (Kind::Sites, String::new(), pending, sites.iter().map(|site| site.activity.synced_rows).sum())
        });
        self.add(UnixMicros::now().0 / 1000, sources.chain(streams).chain(sites));
    }

    /// A series that is not among the samples is forgotten.
    fn add(&mut self, now: i64, samples: impl Iterator<Item = (Kind, String, f64, u64)>) {
        let mut earlier = std::mem::take(&mut self.0);
        for (kind, name, level, count) in samples {
            let key = (kind, name);
            let Series { mut points, count: count_before } = earlier.remove(&key).unwrap_or_default();
            // The clock may have been set back.
            points.retain(|(time, ..)| (now - KEPT_MILLIS..now).contains(time));
            let rate = points.back().map_or(0.0, |(then, ..)| {
                count.saturating_sub(count_before) as f64 * 1000.0 / (now - then) as f64
            });
            let rounded = |figure: f64| (figure * 100.0).round() / 100.0;
            points.push_back((now, rounded(level), rounded(rate)));
            self.0.insert(key, Series { points, count });
        }
    }

    pub fn series(&self) -> impl Iterator<Item = (Kind, &str, &VecDeque<Point>)> {
        self.0.iter().map(|((kind, name), series)| (*kind, name.as_str(), &series.points))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_series_has_the_rates_of_the_last_hour_and_none_below_zero() {
        let mut charts = Charts::default();
        for (second, count) in [(0, 50), (10, 150), (3605, 7340), (3610, 3)] {
            charts.add(second * 1000, [(Kind::Stream, "s".into(), 1.0, count)].into_iter());
        }
        let (.., points) = charts.series().next().unwrap();
        assert_eq!(*points, [(10_000, 1.0, 10.0), (3_605_000, 1.0, 2.0), (3_610_000, 1.0, 0.0)]);
        charts.add(3_615_000, std::iter::empty());
        assert_eq!(charts.series().count(), 0);
    }
}
