//! Table maps, and the row events that follow them.

use std::cell::RefCell;
use std::rc::Rc;

use rowcast_capture::Capture;
use rowcast_model::{Error, Result, TableName};

use super::cascades::Reach;
use super::images::{Fault, MappedTable, Reader, Rows};
use super::{Decoder, fields};
use crate::source::binlog::{RowChange, TableMap, inflate};
use crate::source::schema::Oddity;
use crate::source::{check, lost_reasons};
use crate::wire::Input;

const TABLE_NUMBER_BYTES: usize = 6;
/// If the server describes a table in the same way again and again, one more snapshot would not help.
const MOST_MISFITS: u8 = 2;
const NO_FOREIGN_KEY_CHECKS: u16 = 2;

/// What a table's number in the binlog stands for.
pub struct Mapping {
    event: Vec<u8>,
    history_version: u64,
    /// `None` if it is not captured.
    table: Option<Rc<MappedTable>>,
}

impl Decoder {
    #[inline]
    pub(super) fn map_table(&mut self, capture: &mut Capture, body: &[u8]) -> Result<()> {
        let number = { body }.take_uint(TABLE_NUMBER_BYTES).ok_or_else(|| self.damaged())?;
        let is_known = |known: &Mapping| known.history_version == self.history.version && known.event == body;
        if self.mappings.get(&number).is_some_and(is_known) || !self.open_group()?.is_wanted {
            return Ok(());
        }
        let map = TableMap::parse(body).ok_or_else(|| self.damaged())?;
        let table = self.mapped_table(capture, &map)?.map(Rc::new);
        self.mappings
            .insert(number, Mapping { event: body.into(), history_version: self.history.version, table });
        Ok(())
    }

    fn mapped_table(&mut self, capture: &mut Capture, map: &TableMap<'_>) -> Result<Option<MappedTable>> {
        let name = self.server.stored_name(&map.name);
        if !self.scope.covers(&name) {
            return Ok(None);
        }
        let (reach, mut reader) = (Reach::of(&mut self.history, &name), None);
        match self.history.get(&name).map(|entry| (entry.is_lost, entry.definition.oddity)) {
            None => self.history.lose(&name, lost_reasons::UNSEEN),
            Some((true, _)) => {}
            Some((_, Some(Oddity::SystemVersioned))) => return Err(check::system_versioned(&name)),
            Some((_, Some(_))) => return Ok(None),
            Some((_, None)) => {
                reader = self.reader(capture, &name, map, &reach).map_err(|error| error.during(&name))?;
                if reader.is_none() {
                    self.doubt(&name)?;
                }
            }
        }
        Ok(Some(MappedTable { name, reach, reader }))
    }

    fn reader(
        &mut self,
        capture: &mut Capture,
        name: &TableName,
        map: &TableMap<'_>,
        reach: &Reach,
    ) -> Result<Option<Reader>> {
        let shape = self.history.shape(name, &mut capture.writer)?;
        let (Some(shape), Some(entry), Some(columns)) = (shape, self.history.get(name), map.columns()) else {
            return Ok(None);
        };
        let referenced =
            reach.of_update.iter().map(|(column, _)| entry.definition.position(column)).collect();
        let fields = fields::fit(&entry.definition, &columns, &mut self.server)?;
        Ok(fields.map(|fields| Reader {
            id: entry.id,
            shape,
            fields,
            referenced,
            scratch: RefCell::default(),
        }))
    }

    /// The binlog contradicts the table's definition.
    fn doubt(&mut self, name: &TableName) -> Result<()> {
        let Some(entry) = self.history.get(name).filter(|entry| !entry.is_lost) else { return Ok(()) };
        if entry.misfits >= MOST_MISFITS {
            let cause =
                format!("the rows of {name} near {} do not fit what the server says of the table", self.at);
            return Err(Error::failed(cause).with_fix(
                "exclude the table; if it dates from an old server, rebuild it meanwhile with ALTER TABLE ... FORCE",
            ));
        }
        self.history.edit(name, |entry| entry.misfits += 1);
        self.history.lose(name, lost_reasons::MISFIT);
        self.spoil_window();
        Ok(())
    }

    #[inline]
    pub(super) fn read_rows(
        &mut self,
        mut body: &[u8],
        change: RowChange,
        has_extra: bool,
        is_compressed: bool,
    ) -> Result<()> {
        let header = body.take_uint(TABLE_NUMBER_BYTES).zip(body.take_u16());
        let (Some((number, flags)), Some(group)) = (header, &mut self.group) else {
            return Err(self.damaged());
        };
        let table = match self.mappings.get(&number) {
            Some(Mapping { table: Some(table), .. }) if group.is_wanted => table,
            // An event with this number only ends a statement.
            None if group.is_wanted && number & 0xff_ffff != 0xff_ffff => return Err(self.damaged()),
            _ => return Ok(()),
        };
        let cascades = flags & NO_FOREIGN_KEY_CHECKS == 0 && !self.server.ignores_cascades;
        let outcome = Rows::parse(body, change, has_extra).ok_or(Fault::Damaged).and_then(|rows| {
            let unpacked =
                if is_compressed { Some(inflate(rows.bytes).ok_or(Fault::Damaged)?) } else { None };
            let mut rows: Rows<'_> = rows;
            (rows.bytes, rows.cascades) = (unpacked.as_deref().unwrap_or(rows.bytes), cascades);
            table.read(rows, group, &mut self.window)
        });
        let Err(fault) = outcome else { return Ok(()) };
        let name = table.name.clone();
        match fault {
            Fault::Damaged => Err(self.damaged()),
            Fault::Other(error) => Err(error),
            Fault::Misfit => self.doubt(&name),
            Fault::PartialImage => Err(Error::gap(format!(
                "a change to {name} near {} lacks columns, as its session had binlog_row_image set to MINIMAL or \
                 NOBLOB; every session needs FULL",
                self.at
            ))),
        }
    }
}
