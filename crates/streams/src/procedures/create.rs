use rowcast_log::Log;
use rowcast_model::{Audience, Error, ErrorKind, Position, Result, Scn, UnitId, UnixMicros};

use super::log_call;
use crate::catalog::read_streams;
use crate::stream::{Stream, StreamRecord};
use crate::{Caller, FilterSummary, Instance, StreamState, Warnings, users};

pub const MAX_STREAMS: usize = 32;
const MAX_NAME_CHARS: usize = 64;

impl Instance {
    pub fn create(
        &self,
        caller: &Caller,
        name: &str,
        connect_user: Option<&str>,
        start_scn: Option<i64>,
    ) -> Result<Warnings> {
        self.require_capture(&caller.user)?;
        self.require_primary("CREATE")?;
        require_stream_name(name)?;
        self.refresh().map(drop)?;
        require_room(self.streams.read().keys(), name)?;
        let connect_user = connect_user.map(|user| self.users.require_connect_user(user)).transpose()?;
        if self.pool_bytes == 0 {
            return Err(Error::new(
                ErrorKind::WrongState,
                "stream_pool_size is 0, and streams need it above zero",
            )
            .with_fix("set stream_pool_size = \"256M\" in the config, and restart the server"));
        }
        let source = self.source_of(caller)?;
        let log = source.require_connected()?;
        let now = source.now()?;

        let _known = self.refresh()?;
        let _retention = source.retention.lock();
        let oldest = source.oldest()?;
        let start = start_scn.map_or(Ok(now), |scn| past_start(scn, oldest, now))?.max(oldest);
        let mut record = StreamRecord {
            id: 0,
            name: name.to_owned(),
            source: source.name().to_owned(),
            // Not the id, which a catalog that is made anew would give out again.
            audience: Audience(u64::from_le_bytes(users::random()?) >> 1 | 1),
            connect_user,
            created: UnixMicros::now(),
            state: StreamState::Created,
            start: Position::end_of(log.id(), start),
            applied: None,
            parameters: Default::default(),
            filter: FilterSummary::All,
            failure: None,
            instance: None,
            revision: 0,
        };
        let mut streams = self.streams.write();
        record.id = self.catalog.insert_stream(&record, &|sql| {
            require_room(read_streams(sql)?.iter().map(|other| &other.name), name)?;
            source.require_kept(sql, record.start)
        })?;
        let stream = Stream::new(record);
        let spilled = source.status.lock().written.as_ref().map(Log::spilled);
        stream.state.lock().spilled_before = spilled.unwrap_or_default();
        streams.insert(name.to_owned(), stream);
        log_call(caller, name, "CREATE");
        Ok(Vec::new())
    }
}

/// The name is also a part of a URL's path, where dots alone mean something else.
pub fn require_stream_name(name: &str) -> Result<()> {
    let is_blank = name.trim().is_empty() || name == "." || name == "..";
    if is_blank || name.chars().count() > MAX_NAME_CHARS || name.contains(char::is_control) {
        return Err(Error::usage(format!("{name:?} cannot be a stream's name")).with_fix(format!(
            "give server_name 1 to {MAX_NAME_CHARS} printable characters, such as 'orders_feed'"
        )));
    }
    Ok(())
}

pub(crate) fn require_room<'a>(
    mut names: impl ExactSizeIterator<Item = &'a String>,
    name: &str,
) -> Result<()> {
    let count = names.len();
    if names.any(|other| other == name) {
        return Err(Error::new(ErrorKind::Exists, format!("the stream {name:?} exists already"))
            .with_fix("choose another name; names are unique across sources"));
    }
    if count >= MAX_STREAMS {
        return Err(Error::new(
            ErrorKind::Limit,
            format!("there are {MAX_STREAMS} streams, which is the limit"),
        )
        .with_fix("drop one first"));
    }
    Ok(())
}

fn past_start(scn: i64, oldest: UnitId, now: UnitId) -> Result<UnitId> {
    let (oldest, now) = (oldest.scn.0, now.scn.max(oldest.scn).0);
    let problem = match u64::try_from(scn) {
        Ok(scn) if (oldest..=now).contains(&scn) => return Ok(UnitId { scn: Scn(scn), step: 0 }),
        Ok(scn) if scn > now => "is in the future",
        _ => "is older than the change log",
    };
    Err(Error::usage(format!("start_scn {scn} {problem}: the range available is {oldest} to {now}"))
        .with_fix("give an SCN in that range, or NULL for now; SNAPSHOT gives the rows that exist"))
}
