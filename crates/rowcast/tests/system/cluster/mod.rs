//! Instances that share a catalog and a store, and a single instance's use of a store.

mod faults;
mod handover;
pub mod harness;
mod mistakes;
mod moving;
mod rules;
mod sources;
mod standby;
mod tiering;

/// These need SeaweedFS, so `scripts/test` runs them apart.
mod on_s3 {
    use rowcast_testkit::PASSWORD;

    use super::harness::{Cluster, PATIENT, Store, shop};

    #[test]
    fn readers_and_a_sink_miss_nothing_while_each_instance_fails_in_turn() {
        super::faults::each_fails_in_turn(Store::s3());
    }

    #[test]
    fn a_large_transaction_is_read_elsewhere_and_released_pieces_go() {
        super::sources::large_and_released(Store::s3());
    }

    #[test]
    fn old_segments_are_tiered_read_back_and_released() {
        super::tiering::tiered_read_and_released(Store::s3());
    }

    #[test]
    fn a_wrong_secret_or_bucket_is_named_and_no_secret_is_shown() {
        let (source, cluster) = (shop(), Cluster::on(Store::s3(), PATIENT));
        for (right, wrong, fix) in [
            (&*format!(":{PASSWORD}@logs"), ":hunter2@logs", "check the keys"),
            ("@logs/", "@Not_There/", ""),
        ] {
            let member = cluster.unstarted("a", &source.url(), "");
            member.edit_config(|config| config.replace(right, wrong));
            let said = member.command(["serve"]).run().failed_with("cannot write to s3://", fix).stderr;
            assert!(!said.contains("hunter2") && !said.contains(PASSWORD), "{said}");
        }
    }
}
