//! Short histories, most of which a seed once found. The model judges them as it does any other.

use rowcast_sites::{Keep, Policy, SiteId};

use crate::application::Statement::{self, Delete, Put};
use crate::model::loser_of;
use crate::tables::{Kind, Mark, RowId};
use crate::tree::{Schedule, Tree};
use crate::world::Fault;

const SHARED: RowId = (Kind::Shared, 1);
const ROUTED: RowId = (Kind::Routed, 1);
const GENERATED: RowId = (Kind::Generated, 1);

/// Site 1 is central. `parents` are those of sites 2, 3 and so on.
fn tree_of(kind: Kind, parents: &[u32]) -> Tree {
    tree_under(Policy::Latest, kind, parents)
}

fn tree_under(policy: Policy, kind: Kind, parents: &[u32]) -> Tree {
    let tree = Tree::default();
    tree.add_database(SiteId(1), None);
    tree.init(SiteId(1));
    tree.add_tables(SiteId(1), &[kind], policy);
    for (child, &parent) in (2..).zip(parents) {
        tree.add_database(SiteId(child), Some(SiteId(parent)));
        tree.join(SiteId(child));
    }
    tree
}

impl Tree {
    /// Each is later than the last, by every clock.
    fn write(&self, site: u32, statement: Statement) -> Mark {
        let mut world = self.world.get();
        world.tick += 10;
        assert!(world.transact(SiteId(site), &[statement], None));
        world.model.writes.len() - 1
    }

    fn sync_up(&self, child: u32) {
        let parent = self.world.get().site(SiteId(child)).parent.unwrap();
        self.sync(parent, SiteId(child), Schedule::All).unwrap();
    }

    fn mark_at(&self, site: u32, row: RowId) -> Option<Mark> {
        self.world.get().site(SiteId(site)).store.records.get(&row).map(|record| record.mark)
    }

    fn parked_at(&self, site: u32) -> usize {
        self.world.get().site(SiteId(site)).store.parked().count()
    }
}

#[test]
fn a_row_that_comes_and_goes_just_before_the_applier_inserts_it_is_a_conflict() {
    let tree = tree_of(Kind::Shared, &[1]);
    tree.write(2, Put(SHARED, None));
    tree.world.get().weather.ambush = Some(("write_rows", vec![Put(SHARED, None), Delete(SHARED)]));
    tree.sync_up(2);
    tree.finish();
    assert_eq!((tree.mark_at(1, SHARED), tree.world.get().totals.of("conflicts")), (None, 1));
}

#[test]
fn a_change_that_meets_an_evicted_row_goes_on_to_where_that_row_can_be_kept() {
    let tree = tree_of(Kind::Routed, &[1, 2]);
    tree.write(2, Put(ROUTED, Some(2)));
    tree.write(2, Put(ROUTED, Some(1)));
    tree.sync_up(2);
    assert_eq!(tree.mark_at(2, ROUTED), None);
    let later = tree.write(3, Put(ROUTED, Some(3)));
    tree.finish();
    assert_eq!((tree.mark_at(1, ROUTED), tree.world.get().totals.of("conflicts")), (Some(later), 1));
}

#[test]
fn a_site_that_has_forgotten_its_evicted_write_does_not_claim_to_have_seen_it() {
    let tree = tree_of(Kind::Routed, &[1, 2]);
    tree.write(3, Put(ROUTED, Some(3)));
    tree.write(3, Put(ROUTED, Some(1)));
    tree.sync_up(3);
    tree.sync_up(2);
    tree.write(2, Put(ROUTED, None));
    tree.sync_up(3);
    let last = tree.write(3, Put(ROUTED, None));
    tree.finish();
    assert_eq!((tree.mark_at(1, ROUTED), tree.world.get().totals.of("conflicts")), (Some(last), 1));
}

#[test]
fn a_row_that_outlives_the_delete_of_another_under_its_key_is_not_journalled_again_by_its_author() {
    let tree = tree_of(Kind::Generated, &[1]);
    let survivor = tree.write(2, Put(GENERATED, None));
    tree.write(1, Put(GENERATED, None));
    tree.write(1, Delete(GENERATED));
    tree.finish();
    assert_eq!(tree.mark_at(1, GENERATED), Some(survivor));
    assert_eq!(tree.world.get().site(SiteId(2)).store.entries().count(), 1);
}

#[test]
fn an_insert_that_a_backup_had_yet_to_send_is_not_a_second_thing_after_a_restore() {
    for later in [Delete(GENERATED), Put(GENERATED, None)] {
        let tree = tree_of(Kind::Generated, &[1]);
        tree.write(2, Put(GENERATED, None));
        tree.world.get().back_up(SiteId(2));
        tree.sync_up(2);
        tree.write(1, later);
        let expected = tree.mark_at(1, GENERATED);
        tree.restore(SiteId(2));
        tree.sync_up(2);
        assert_eq!((tree.mark_at(2, GENERATED), tree.parked_at(1)), (expected, 0));
        tree.finish();
    }
}

#[test]
fn two_inserts_under_one_generated_key_are_parked() {
    let tree = tree_of(Kind::Generated, &[1]);
    let marks = [1, 2].map(|site| Some(tree.write(site, Put(GENERATED, None))));
    tree.sync_up(2);
    assert_eq!([1, 2].map(|site| tree.mark_at(site, GENERATED)), marks);
    assert_eq!([1, 2].map(|site| tree.parked_at(site)), [1, 1]);
    tree.finish();
}

#[test]
fn a_decision_at_a_site_that_a_row_has_left_does_not_overwrite_it_unseen() {
    let mut tree = tree_of(Kind::Routed, &[1]);
    let loser = tree.write(2, Put(ROUTED, None));
    tree.write(1, Put(ROUTED, Some(2)));
    let parcel = tree.export(SiteId(1), SiteId(2), Schedule::All).unwrap();
    tree.import(&parcel);
    tree.write(1, Put(ROUTED, Some(1)));
    tree.sync_up(2);
    assert!(tree.resolve(SiteId(2), 1, Keep::Loser));
    tree.finish();
    assert_eq!(tree.mark_at(1, ROUTED), Some(loser));
}

#[test]
fn a_site_that_is_restored_again_in_the_middle_of_its_merge_starts_another_epoch() {
    for (restored, commits) in [1, 2].into_iter().flat_map(|site| (0..20).map(move |commits| (site, commits)))
    {
        let tree = tree_of(Kind::Shared, &[1]);
        tree.world.get().back_up(SiteId(restored));
        let forgotten = tree.write(restored, Put(SHARED, None));
        tree.sync_up(2);
        tree.restore(SiteId(restored));
        tree.world.get().weather.fault = Some((Fault::LostAnswer, commits));
        tree.sync(SiteId(1), SiteId(2), Schedule::All);
        tree.restore(SiteId(restored));
        tree.write(restored, Put(SHARED, None));
        tree.finish();
        let world = tree.world.get();
        let mut conflicts = world.sites.values().flat_map(|site| site.store.conflicts.values());
        assert!(conflicts.any(|conflict| loser_of(conflict) == Some(forgotten)));
    }
}

#[test]
fn a_parked_write_that_its_restored_author_forgot_is_kept_when_another_site_decides() {
    let tree = tree_of(Kind::Generated, &[1, 2]);
    tree.world.get().back_up(SiteId(2));
    tree.write(2, Put(GENERATED, None));
    tree.sync_up(3);
    tree.restore(SiteId(2));
    let chosen = tree.write(2, Put(GENERATED, None));
    tree.write(1, Put(GENERATED, None));
    tree.sync_up(2);
    tree.sync_up(3);
    assert!(tree.resolve(SiteId(1), 1, Keep::Loser));
    tree.sync_up(2);
    tree.sync_up(3);
    assert_eq!(tree.mark_at(3, GENERATED), Some(chosen));
    tree.finish();
}

#[test]
fn a_site_restored_to_before_a_table_was_added_converges_on_the_rows_that_it_brought() {
    let tree = tree_of(Kind::Up, &[1]);
    tree.world.get().site(SiteId(2)).store.tables.insert(Kind::Shared);
    tree.write(2, Put(SHARED, None));
    tree.world.get().back_up(SiteId(2));
    tree.write(2, Put(SHARED, None));
    tree.add_tables(SiteId(1), &[Kind::Shared], Policy::Latest);
    tree.sync_up(2);
    tree.restore(SiteId(2));
    tree.finish();
    assert_eq!(tree.mark_at(1, SHARED), tree.mark_at(2, SHARED));
}

#[test]
fn a_change_that_was_parked_through_its_authors_restore_goes_back_to_it() {
    let (tree, holder, parked) = (tree_of(Kind::Unique, &[1]), (Kind::Unique, 1), (Kind::Unique, 2));
    tree.world.get().back_up(SiteId(1));
    let forgotten = tree.write(1, Put(parked, Some(7)));
    tree.write(2, Put(holder, Some(7)));
    tree.sync_up(2);
    tree.restore(SiteId(1));
    tree.sync_up(2);
    tree.write(2, Delete(holder));
    tree.finish();
    assert_eq!(tree.mark_at(1, parked), Some(forgotten));
}

#[test]
fn an_old_copy_that_a_merge_brings_up_is_evicted_again() {
    let mut tree = tree_of(Kind::Routed, &[1, 2]);
    tree.write(2, Put(ROUTED, None));
    tree.sync_up(2);
    tree.world.get().back_up(SiteId(2));
    let parcel = tree.export(SiteId(2), SiteId(3), Schedule::All).unwrap();
    tree.import(&parcel);
    tree.restore(SiteId(2));
    tree.add_database(SiteId(4), Some(SiteId(1)));
    tree.world.get().weather.ambush = Some(("lock_rows", vec![Put(ROUTED, Some(1))]));
    tree.join(SiteId(4));
    tree.sync_up(2);
    tree.sync_up(3);
    tree.finish();
    assert_eq!([2, 3].map(|site| tree.mark_at(site, ROUTED)), [None, None]);
}

#[test]
fn a_row_that_lost_is_evicted_though_the_winners_site_leaves_first() {
    let mut tree = tree_of(Kind::Routed, &[1, 2]);
    tree.sync_up(2);
    tree.write(2, Put(ROUTED, None));
    tree.write(1, Put(ROUTED, Some(3)));
    let up = tree.export(SiteId(2), SiteId(1), Schedule::All).unwrap();
    tree.import(&up);
    tree.leave(SiteId(3));
    tree.finish();
    assert_eq!(tree.mark_at(2, ROUTED), None);
}

#[test]
fn a_row_that_goes_only_down_is_given_back_through_a_site_that_was_restored_too() {
    let (tree, row) = (tree_of(Kind::Down, &[1, 2]), (Kind::Down, 1));
    tree.write(1, Put((Kind::Down, 2), None));
    [1, 2].into_iter().for_each(|site| tree.world.get().back_up(SiteId(site)));
    tree.sync_up(2);
    tree.world.get().back_up(SiteId(2));
    let lost = tree.write(1, Put(row, None));
    [2, 3].into_iter().for_each(|child| tree.sync_up(child));
    [1, 2].into_iter().for_each(|site| tree.restore(SiteId(site)));
    tree.finish();
    assert_eq!(tree.mark_at(1, row), Some(lost));
}

#[test]
fn a_write_after_a_restore_that_nobody_noticed_is_kept_though_the_clock_went_back() {
    let tree = tree_of(Kind::Shared, &[1, 2]);
    [2, 3].into_iter().for_each(|site| tree.world.get().back_up(SiteId(site)));
    tree.world.get().site(SiteId(3)).skew_micros = 3_600_000_000;
    tree.write(3, Put(SHARED, None));
    [3, 2].into_iter().for_each(|child| tree.sync_up(child));
    tree.write(1, Put(SHARED, None));
    [2, 3].into_iter().for_each(|site| tree.restore(SiteId(site)));
    tree.world.get().site(SiteId(3)).skew_micros = 0;
    let late = tree.write(3, Put(SHARED, None));
    tree.finish();
    let world = tree.world.get();
    assert!(
        world
            .sites
            .values()
            .flat_map(|site| site.store.conflicts.values())
            .any(|kept| loser_of(kept) == Some(late))
    );
}

#[test]
fn an_eviction_leaves_a_tombstone_that_a_restored_parent_needs() {
    for is_inserted_again in [false, true] {
        let tree = tree_of(Kind::Routed, &[1]);
        tree.write(1, Put(ROUTED, Some(2)));
        tree.sync_up(2);
        tree.world.get().back_up(SiteId(1));
        if !is_inserted_again {
            tree.write(2, Put(ROUTED, Some(1)));
        }
        tree.write(2, Delete(ROUTED));
        tree.sync_up(2);
        if is_inserted_again {
            tree.write(1, Put(ROUTED, Some(1)));
            tree.sync_up(2);
        }
        tree.restore(SiteId(1));
        tree.finish();
        assert_eq!([1, 2].map(|site| tree.mark_at(site, ROUTED)), [None, None]);
    }
}

#[test]
fn a_change_goes_up_again_through_a_distributor_that_lost_it_to_an_eviction() {
    for later in [Put(ROUTED, Some(3)), Delete(ROUTED)] {
        let tree = tree_of(Kind::Routed, &[1, 2]);
        tree.write(1, Put(ROUTED, Some(3)));
        [2, 3].into_iter().for_each(|child| tree.sync_up(child));
        tree.world.get().back_up(SiteId(1));
        tree.write(3, later);
        let expected = tree.mark_at(3, ROUTED);
        [3, 2].into_iter().for_each(|child| tree.sync_up(child));
        for address in [2, 1] {
            tree.write(1, Put(ROUTED, Some(address)));
            tree.sync_up(2);
        }
        tree.restore(SiteId(1));
        tree.finish();
        assert_eq!([1, 2, 3].map(|site| tree.mark_at(site, ROUTED)), [expected; 3]);
    }
}

#[test]
fn an_insert_that_races_with_a_decision_for_no_row_is_a_conflict() {
    let (taken, contested) = ((Kind::Unique, 1), (Kind::Unique, 2));
    let tree = tree_of(Kind::Unique, &[1]);
    tree.write(1, Put(taken, Some(0)));
    tree.write(2, Put(contested, Some(0)));
    tree.sync_up(2);
    let parked = tree.world.get().site(SiteId(1)).store.parked().next().unwrap().id;
    let racing = tree.world.get().model.writes.len();
    tree.world.get().weather.ambush = Some(("read_rows", vec![Put(contested, Some(1))]));
    assert!(tree.resolve(SiteId(1), parked, Keep::Winner));
    tree.finish();
    let conflicts = tree.world.get().site(SiteId(1)).store.conflicts.clone();
    let is_kept = conflicts.values().any(|kept| loser_of(kept) == Some(racing));
    assert!(is_kept || tree.mark_at(1, contested) == Some(racing), "{conflicts:?}");
    assert!(conflicts.values().any(|kept| kept.kind == "conflict"), "{conflicts:?}");
}

#[test]
fn a_write_that_a_restored_distributor_forgot_outlives_the_row_that_it_replaced() {
    let mut tree = tree_under(Policy::Central, Kind::Shared, &[1, 2]);
    tree.world.get().back_up(SiteId(2));
    tree.write(1, Put(SHARED, None));
    // By file, so that central hears nothing that would tell it of the restore.
    let parcel = tree.export(SiteId(1), SiteId(2), Schedule::All).unwrap();
    tree.import(&parcel);
    let forgotten = tree.write(2, Put(SHARED, None));
    tree.sync_up(3);
    tree.restore(SiteId(2));
    tree.write(2, Put(SHARED, None));
    tree.sync_up(2);
    tree.finish();
    assert_eq!([1, 2, 3].map(|site| tree.mark_at(site, SHARED)), [Some(forgotten); 3]);
}
