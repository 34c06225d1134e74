//! The keys and addresses of rows before and after a script. No trigger tells of its writes, and a row's
//! version is known by its key and holds its address, so the script must leave both alone.

use std::hash::{BuildHasher, RandomState};

use rowcast_capture::Finding;
use rowcast_model::{Error, Result};

use super::wording::Wording;
use crate::engine::Database;
use crate::verify::matching::{Mismatch, Suspect, Suspects, find_mismatches};
use crate::{Table, TableId, Value};

#[derive(Clone, Copy, Default)]
struct Effect {
    has_lost_keys: bool,
    has_gained_keys: bool,
    has_moved_rows: bool,
}

pub(super) struct Census {
    hashers: [RandomState; 2],
    rows: Suspects,
    tables: Vec<TableId>,
}

impl Census {
    pub fn take(db: &mut dyn Database, tables: &[Table]) -> Result<Self> {
        let ids = tables.iter().map(|table| table.id).collect();
        let mut census = Self { hashers: Default::default(), rows: Suspects::new(), tables: ids };
        tables.iter().enumerate().try_for_each(|(place, table)| census.count(db, place, table, false))?;
        Ok(census)
    }

    fn count(&mut self, db: &mut dyn Database, place: usize, table: &Table, is_after: bool) -> Result<()> {
        let route = table.route();
        db.scan_rows(table, &mut |row| {
            let key = (place, table.shape.key_of(&row));
            let address = route.address_of(&row);
            self.rows.push(&Suspect {
                is_in_b: is_after,
                key_hash: self
                    .hashers
                    .iter()
                    .fold(0, |hash, half| hash << 64 | u128::from(half.hash_one(&key))),
                row_hash: address.map_or(u128::MAX, |site| site.0.into()),
                row: vec![Value::Integer(place as i64)],
            })
        })
    }

    /// Refuses a script that has changed what it must not. `tables` are as it has left them.
    pub fn judge(
        mut self,
        db: &mut dyn Database,
        tables: &[Table],
        wording: &Wording,
    ) -> Result<Vec<Finding>> {
        let find = |id: &TableId| tables.iter().find(|table| table.id == *id);
        let tables: Vec<Option<&Table>> = self.tables.iter().map(find).collect();
        for (place, table) in tables.iter().enumerate() {
            table.map_or(Ok(()), |table| self.count(db, place, table, true))?;
        }
        let mut effects = vec![Effect::default(); tables.len()];
        find_mismatches(self.rows, &mut |Mismatch { rows: [before, after], .. }| {
            if let Some([Value::Integer(place)]) = before.as_deref().or(after.as_deref()) {
                let effect = &mut effects[*place as usize];
                effect.has_lost_keys |= after.is_none();
                effect.has_gained_keys |= before.is_none();
                effect.has_moved_rows |= before.is_some() && after.is_some();
            }
            Ok(())
        })?;
        let judged = tables.into_iter().zip(effects).filter_map(|(table, effect)| Some((table?, effect)));
        judged.filter_map(|(table, effect)| judge_table(table, effect, wording).transpose()).collect()
    }
}

fn judge_table(table: &Table, effect: Effect, wording: &Wording) -> Result<Option<Finding>> {
    let name = table.name();
    if effect.has_lost_keys && effect.has_gained_keys {
        return Err(Error::failed(format!(
            "the script changes keys of the table {name:?}, which would undo the changes that are pending at other sites"
        ))
        .with_fix(format!(
            "nothing has been changed; change keys with an ordinary UPDATE, or add the line `-- rowcast:rekeys {name}`. \
             To delete some rows and insert others, use two scripts"
        )));
    }
    if effect.has_moved_rows {
        return Err(Error::failed(format!(
            "the script changes the column that {name:?} is routed by, and its rows would stay at the sites where they are"
        ))
        .with_fix("nothing has been changed; move them with an ordinary UPDATE, outside the script"));
    }
    if !effect.has_gained_keys {
        return Ok(None);
    }
    let inserts = wording.inserts_with_keys(table);
    if inserts.contains(&Some(false)) {
        return Err(Error::failed(format!(
            "the script inserts rows into {name:?} without their keys, so each site would make copies of its own"
        ))
        .with_fix("nothing has been changed; name the keys, or use an ordinary INSERT, outside the script"));
    }
    let is_in_doubt = inserts.is_empty() || inserts.contains(&None);
    Ok((is_in_doubt && (table.shape.has_generated_key || table.has_surrogate)).then(|| {
        Finding::warning(format!(
            "the script inserts rows into {name:?}; if it leaves their keys to be generated, each site makes copies of its own"
        ))
        .with_fix("if so, upgrade now with a script that names the keys and has the line `-- rowcast:replaces N`")
    }))
}
