//! The text of the triggers.

use rowcast_model::quote_identifier;

use super::definition::Definition;
use super::image::{INLINE_BYTES, Image, Packed, packed_bytes};
use super::journal::{self, op};
use super::values::needs_conversion;
use crate::catalog::{Column, FieldType};
use crate::names::joined;
use crate::wire::Facts;

/// It must fire before the application's triggers, which may change the row again. No order is promised
/// within a position, but Firebird 3 goes by the name's first byte, and then by its next four read backwards.
pub const PREFIX: &str = "A$$$$ROWCAST_";
pub const DDL_TRIGGER: &str = "ROWCAST$ALTER";
/// Of the session variables in which a connection that is older than a trigger counts its firings.
pub const COUNTER_PREFIX: &str = "ROWCAST$";

pub fn name(layout: i64) -> String {
    format!("{PREFIX}{layout}")
}

/// Whether a trigger of this name at position 0 may fire before ours.
pub fn may_fire_earlier(name: &str, facts: Facts) -> bool {
    let (first, fifth) = (name.bytes().next().unwrap_or(0), name.as_bytes().get(4).copied().unwrap_or(b' '));
    facts.is_from_version_4() || (first, fifth) <= (b'A', b'$')
}

pub struct Trigger<'a> {
    pub facts: Facts,
    pub layout: i64,
    pub definition: &'a Definition,
    pub logs_old_rows: bool,
    /// The newest connection that counts.
    pub horizon: i64,
}

impl Trigger<'_> {
    /// Whatever goes wrong in it, the application's write goes on, and the journal says that a row is missing.
    pub fn sql(&self) -> String {
        let Self { layout, definition, horizon, .. } = *self;
        let whole = Image::whole(definition);
        let (condition, old) = match self.logs_old_rows || definition.key.is_empty() {
            true => {
                ("NOT INSERTING".into(), self.write("OLD", &whole, ("DELETING", op::DELETE_ROW, op::OLD_ROW)))
            }
            false => (
                format!("DELETING OR (UPDATING AND ({}))", self.has_new_key()),
                self.write("OLD", &Image::key(definition), ("DELETING", op::DELETE_KEY, op::OLD_KEY)),
            ),
        };
        let new = self.write("NEW", &whole, ("INSERTING", op::INSERT, op::UPDATE));
        let all_bytes = whole.packed.iter().map(|part| part.most_bytes).sum::<usize>();
        let counter = format!("'USER_SESSION', '{COUNTER_PREFIX}{layout}'");
        format!(
            "CREATE OR ALTER TRIGGER {name} FOR {table} ACTIVE AFTER INSERT OR UPDATE OR DELETE POSITION 0 AS
DECLARE CLOCK DOUBLE PRECISION;
DECLARE ONE VARCHAR({bytes}) CHARACTER SET OCTETS;
DECLARE PACKED VARCHAR({bytes}) CHARACTER SET OCTETS;
BEGIN
  IF (CURRENT_CONNECTION <= {horizon}) THEN BEGIN
    RDB$SET_CONTEXT({counter}, MINVALUE(CAST(COALESCE(RDB$GET_CONTEXT({counter}), '0') AS INTEGER), 999999999) + 1);
    WHEN ANY DO BEGIN END
  END
  CLOCK = {clock};
  IF (GEN_ID(ROWCAST$UNTIL, 0) <= CLOCK) THEN EXIT;
  IF ({condition}) THEN BEGIN
{old}  END
  IF (NOT DELETING) THEN BEGIN
{new}  END
  WHEN ANY DO {missed}
END",
            name = name(layout),
            table = self.quoted(&definition.stored_name),
            bytes = all_bytes.clamp(1, 32_000),
            clock = journal::clock(self.facts),
            missed = self.insert(&format!("'{}'", op::MISSED), 0, "", ""),
        )
    }

    /// A collation may call two keys equal that a reader does not.
    fn has_new_key(&self) -> String {
        let differs = |&place: &usize| {
            let column = &self.definition.columns[place];
            let [old, new] = ["OLD", "NEW"].map(|side| {
                let value = format!("{side}.{}", self.quoted(&column.name));
                match packed_bytes(column).filter(|_| column.kind.is_text()) {
                    Some(bytes) => format!("CAST({value} AS VARCHAR({bytes}) CHARACTER SET OCTETS) || '.'"),
                    None if matches!(column.kind, FieldType::Varbinary { .. }) => format!("{value} || '.'"),
                    None => value,
                }
            });
            format!("{old} IS DISTINCT FROM {new}")
        };
        joined(self.definition.key.iter().map(differs), " OR ")
    }

    fn write(&self, side: &str, image: &Image, (event, then, otherwise): (&str, char, char)) -> String {
        let op = format!("IIF({event}, '{then}', '{otherwise}')");
        let blob = |(number, &place): (usize, &usize)| {
            let column = &self.definition.columns[place];
            let value = format!("{side}.{}", self.quoted(&column.name));
            let bytes = match needs_conversion(column) {
                true => format!(", CAST({value} AS BLOB SUB_TYPE TEXT CHARACTER SET UTF8)"),
                false => format!(", {value}"),
            };
            format!("    IF ({value} IS NOT NULL) THEN {}\n", self.insert(&op, number, ", LARGE", &bytes))
        };
        let packed =
            (image.blobs.len()..).zip(&image.packed).map(|(number, part)| self.pack(side, &op, number, part));
        image.blobs.iter().enumerate().map(blob).chain(packed).collect()
    }

    fn pack(&self, side: &str, op: &str, number: usize, part: &Packed) -> String {
        let mut sql = String::from("    PACKED = '';\n");
        for &place in &part.values {
            let value = self.bytes_of(side, &self.definition.columns[place]);
            sql += &format!(
                "    ONE = {value}; PACKED = PACKED || COALESCE(OCTET_LENGTH(ONE) || ';' || ONE, ';');\n"
            );
        }
        let (mut columns, mut values) = (String::from(", PACKED"), String::from(", :PACKED"));
        if part.most_bytes > INLINE_BYTES {
            let fits = format!("OCTET_LENGTH(:PACKED) <= {INLINE_BYTES}");
            columns += ", LARGE";
            values = format!(", IIF({fits}, :PACKED, NULL), IIF({fits}, NULL, :PACKED)");
        }
        for (slot, &place) in (1..).zip(&part.floats) {
            columns += &format!(", F{slot}");
            values += &format!(", {side}.{}", self.quoted(&self.definition.columns[place].name));
        }
        format!("{sql}    {}\n", self.insert(op, number, &columns, &values))
    }

    fn bytes_of(&self, side: &str, column: &Column) -> String {
        let value = format!("{side}.{}", self.quoted(&column.name));
        match column.kind {
            FieldType::Char { chars } | FieldType::Varchar { chars } if needs_conversion(column) => {
                format!("CAST({value} AS VARCHAR({chars}) CHARACTER SET UTF8)")
            }
            FieldType::Boolean => format!("CAST({value} AS VARCHAR(5))"),
            FieldType::TimestampWithZone => format!("{value} AT TIME ZONE '+00:00'"),
            // Its own text there has the month's name.
            FieldType::Timestamp if self.facts.dialect == 1 => {
                let fields = ["YEAR", "MONTH", "DAY", "HOUR", "MINUTE", "SECOND"];
                joined(fields.map(|field| format!("EXTRACT({field} FROM {value})")), " || ' ' || ")
            }
            _ => value,
        }
    }

    fn insert(&self, op: &str, part: usize, more_columns: &str, more_values: &str) -> String {
        format!(
            "INSERT INTO ROWCAST$JOURNAL (CUT, ID, XID, CLOCK, LAYOUT, OP, PART{more_columns}) \
             VALUES (0, GEN_ID(ROWCAST$ID, 1), CURRENT_TRANSACTION, :CLOCK, {}, {op}, {part}{more_values});",
            self.layout
        )
    }

    /// Dialect 1 has no quoted names, and so none that need quotes.
    fn quoted(&self, name: &str) -> String {
        if self.facts.dialect == 1 { name.into() } else { quote_identifier(name) }
    }
}

/// Firebird refuses to drop or rename a column that a trigger names. This empties ours first, and a reader then
/// makes a new one. A rename needs that committed, which would wait for ever on a row that the caller has changed.
pub fn ddl_trigger() -> String {
    let has =
        |words: &str| format!("STATEMENT_TEXT SIMILAR TO '%[^A-Z0-9$#_]({words})[^A-Z0-9$#_]%' ESCAPE '#'");
    format!(
        "CREATE TRIGGER {DDL_TRIGGER} ACTIVE BEFORE ALTER TABLE POSITION 0 AS
DECLARE STATEMENT_TEXT VARCHAR(4000) CHARACTER SET UTF8 = ' DROP ';
DECLARE EMPTYING VARCHAR(200);
DECLARE IS_UNTOUCHED SMALLINT;
BEGIN
  BEGIN
    STATEMENT_TEXT = REPLACE(REPLACE(REPLACE(UPPER(RDB$GET_CONTEXT('DDL_TRIGGER', 'SQL_TEXT')),
      'DROP CONSTRAINT ', ' '), 'DROP DEFAULT', ' '), 'DROP NOT ', ' ');
    WHEN ANY DO BEGIN END
  END
  IF ({is_in_the_way}) THEN
    FOR SELECT 'ALTER TRIGGER ' || t.RDB$TRIGGER_NAME || ' INACTIVE AS BEGIN END',
      IIF(CURRENT_TRANSACTION IN (t.RDB$RECORD_VERSION, r.RDB$RECORD_VERSION), 0, 1)
    FROM RDB$TRIGGERS t JOIN RDB$RELATIONS r ON r.RDB$RELATION_NAME = t.RDB$RELATION_NAME
    WHERE t.RDB$TRIGGER_NAME STARTING WITH '{PREFIX}'
      AND t.RDB$RELATION_NAME = RDB$GET_CONTEXT('DDL_TRIGGER', 'OBJECT_NAME') INTO :EMPTYING, :IS_UNTOUCHED
    DO IF (IS_UNTOUCHED = 1 AND {is_rename}) THEN EXECUTE STATEMENT EMPTYING WITH AUTONOMOUS TRANSACTION;
    ELSE EXECUTE STATEMENT EMPTYING;
  WHEN ANY DO BEGIN END
END",
        is_in_the_way = has("DROP|TO|TYPE"),
        is_rename = has("TO"),
    )
}
