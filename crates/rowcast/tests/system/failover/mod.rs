//! A primary gives way to its replica, and a URL that lists both follows.

mod cluster;
mod stories;

/// Makes a test of each story that holds for both engines.
macro_rules! on_a_cluster_of {
    ($engine:ident) => {
        on_a_cluster_of!(
            $engine,
            a_primary_is_killed_under_load_and_comes_back,
            a_replica_that_lacks_captured_changes_is_a_gap_however_far_it_has_written,
            a_primary_that_is_replaced_but_left_running_is_not_waited_on,
            a_sink_follows_its_destination
        );
    };
    ($engine:ident, $($story:ident),+) => {
        $(#[test]
        fn $story() {
            super::stories::$story(&super::cluster::Cluster::start(crate::support::tree::Engine::$engine));
        })+
    };
}

mod mysql;
mod postgres;
