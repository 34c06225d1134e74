//! `ADD_TABLES` and `DROP_TABLES`.

use rowcast_capture::Finding;
use rowcast_model::{Error, Filter, FilterLists, NameList, Naming, Result, TableName, UnitId};

use super::{ADD_TABLES, DROP_TABLES, log_call};
use crate::StreamState::Created;
use crate::catalog::FilterChange;
use crate::source::ServedSource;
use crate::stream::Stream;
use crate::{Caller, FilterEntry, FilterSummary, Instance, Warnings};

const NAMES_IN_A_MESSAGE: usize = 10;

/// The two lists, with their names as the source compares them.
pub(super) fn resolve(caller: &Caller, naming: &Naming, tables: &str, schemas: &str) -> Result<Filter> {
    let parse = |argument, list: &str| {
        let names = list.parse::<NameList>().map_err(|error| error.during(argument))?;
        // An empty list can mean every table, which a script that joined empty names did not intend.
        if list.contains(',') && names == NameList::default() {
            return Err(Error::usage(format!("{argument} has commas and no name"))
                .with_fix("give NULL for an empty list"));
        }
        Ok(names)
    };
    let lists =
        FilterLists::new(parse("table_names", tables)?, parse("schemas", schemas)?, NameList::default())?;
    let current_schema = caller.current_schema.as_ref().map(|schema| naming.case.fold(schema));
    Ok(lists.resolve(current_schema.as_ref().unwrap_or(&naming.default_schema), naming.case))
}

fn entries(lists: &Filter) -> Vec<FilterEntry> {
    let tables = lists
        .listed_tables()
        .map(|name| FilterEntry { schema: name.schema.clone(), table: Some(name.table.clone()) });
    let schemas = lists.listed_schemas().map(|schema| FilterEntry { schema: schema.to_owned(), table: None });
    let mut entries: Vec<_> = tables.chain(schemas).collect();
    entries.sort_unstable();
    entries
}

pub(super) fn some_of(mut names: Vec<String>) -> String {
    names.sort_unstable();
    let more = names.len().saturating_sub(NAMES_IN_A_MESSAGE);
    names.truncate(NAMES_IN_A_MESSAGE);
    if more == 0 { names.join(", ") } else { format!("{} and {more} more", names.join(", ")) }
}

fn outside_source_filter(source: &ServedSource, naming: &Naming, lists: &Filter) -> Option<Finding> {
    let captured = source.settings.filter.resolve(&naming.default_schema, naming.case);
    let tables = lists.listed_tables().filter(|name| !captured.passes(name)).map(TableName::to_string);
    let schemas = lists.listed_schemas().filter(|schema| !captured.touches_schema(schema));
    let outside: Vec<_> = tables.chain(schemas.map(|schema| format!("the schema {schema:?}"))).collect();
    (!outside.is_empty()).then(|| {
        let name = source.name();
        Finding::warning(format!(
            "the filter of the source {name:?} leaves out {}, so no changes will come from there",
            some_of(outside)
        ))
        .with_fix(format!(
            "widen tables, schemas or exclude_tables in [sources.{name}], and restart the server"
        ))
    })
}

impl Instance {
    pub fn add_tables(&self, caller: &Caller, name: &str, tables: &str, schemas: &str) -> Result<Warnings> {
        let stream = self.managed_stream(caller, name, ADD_TABLES)?;
        let _procedure = stream.procedure.lock();
        self.check(ADD_TABLES, &stream.state.lock())?;
        let source = self.source(&stream.source)?;
        let naming = source.origin()?.naming;
        let lists = resolve(caller, &naming, tables, schemas)?;
        let entries = entries(&lists);
        let change =
            if entries.is_empty() { FilterChange::PassEverything } else { FilterChange::Add(&entries) };
        let is_widened = entries.is_empty() && stream.state.lock().record.filter != FilterSummary::All;
        self.change_filter(&stream, source, change)?;
        log_call(caller, name, "ADD_TABLES");
        let widened = is_widened
            .then(|| Finding::ok(format!("the stream {name:?} has no filter now, and gets every table")));
        Ok(widened.into_iter().chain(outside_source_filter(source, &naming, &lists)).collect())
    }

    pub fn drop_tables(&self, caller: &Caller, name: &str, tables: &str, schemas: &str) -> Result<Warnings> {
        let stream = self.managed_stream(caller, name, DROP_TABLES)?;
        let _procedure = stream.procedure.lock();
        self.check(DROP_TABLES, &stream.state.lock())?;
        let source = self.source(&stream.source)?;
        let entries = entries(&resolve(caller, &source.origin()?.naming, tables, schemas)?);
        let filter = || stream.state.lock().record.filter;
        if filter() == FilterSummary::All {
            let warning = Finding::warning(format!(
                "the stream {name:?} has no filter, so it still captures every table"
            ));
            return Ok(vec![warning.with_fix("list the tables that it should capture with ADD_TABLES")]);
        }
        self.change_filter(&stream, source, FilterChange::Remove(&entries))?;
        log_call(caller, name, "DROP_TABLES");
        let is_empty = filter() == FilterSummary::Listed { tables: 0, schemas: 0 };
        let warning =
            Finding::warning(format!("the filter of the stream {name:?} is empty, so it captures nothing"))
                .with_fix("list tables with ADD_TABLES, or give that two empty lists to capture every table");
        Ok(is_empty.then_some(warning).into_iter().collect())
    }

    /// Makes a sink's stream follow its config. What a DBA has added stays.
    pub(crate) fn replace_tables(
        &self,
        stream: &Stream,
        old: Option<&Filter>,
        new: &Filter,
    ) -> Result<Warnings> {
        let _procedure = stream.procedure.lock();
        let source = self.source(&stream.source)?;
        let (mut gone, wanted) = (old.map(entries).unwrap_or_default(), entries(new));
        gone.retain(|entry| wanted.binary_search(entry).is_err());
        if !wanted.is_empty() {
            self.change_filter(stream, source, FilterChange::Add(&wanted))?;
            self.change_filter(stream, source, FilterChange::Remove(&gone))?;
        } else if !gone.is_empty() {
            self.change_filter(stream, source, FilterChange::PassEverything)?;
        }
        Ok(outside_source_filter(source, &source.origin()?.naming, new).into_iter().collect())
    }

    fn change_filter(&self, stream: &Stream, source: &ServedSource, change: FilterChange<'_>) -> Result<()> {
        let has_begun = stream.state.lock().record.state != Created;
        let now = has_begun.then(|| source.now()).transpose()?;
        let log = source.log()?;
        let mut state = stream.state.lock();
        // Another instance may have started it while the source was asked.
        self.require_own("changing the filter", &state)?;
        let mut version = stream.filter_version.lock();
        // The reader may have gone on while the source was asked, but no further than the head.
        let at = now.map_or(UnitId::default(), |now| now.max(log.head()));
        state.record = self.catalog.change_filter(&state.record, change, at)?;
        *version += 1;
        Ok(())
    }
}
