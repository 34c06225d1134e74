//! `TEST`: reads the log from a stream's start point, and delivers nothing.

use std::ops::ControlFlow;
use std::sync::Arc;

use rowcast_capture::Finding;
use rowcast_model::{Change, Error, ErrorKind, Event, Position, Result, Scn, UnitKind};

use super::{TEST, log_call};
use crate::seat::{Ending, Seat};
use crate::source::Errand;
use crate::stream::Stream;
use crate::{Caller, Instance, Warnings};

impl Instance {
    pub fn test(&self, caller: &Caller, name: &str, target_scn: i64) -> Result<Warnings> {
        let stream = self.managed_stream(caller, name, TEST)?;
        let source = self.source(&stream.source)?;
        let log = source.log()?;
        let (seat, start) = {
            let _retention = source.retention.lock();
            let mut state = stream.state.lock();
            self.check(TEST, &state)?;
            state.require_whole(&log)?;
            // What is acknowledged may have left the log; what is not must still be there.
            let kept = Position::end_of(log.id(), log.oldest()).min(state.record.checkpoint());
            let seat = Arc::new(Seat::new(None, log.clone(), state.record.start.max(kept), self.lease()?));
            (state.seat.insert(seat).clone(), state.record.start)
        };
        let from = seat.position();
        let outcome = self.test_target(&stream, start, target_scn).and_then(|target| {
            scan(&seat, start, target).map_err(|error| stream.note_damage(seat.position(), error))
        });
        stream.leave(&seat, Ending::CaughtUp);
        let transactions = outcome?;
        log_call(caller, name, "TEST");
        let first = from.unit.scn.0;
        let noun = if transactions == 1 { "transaction" } else { "transactions" };
        let passed = Finding::ok(format!(
            "the test passed: {transactions} {noun} from SCN {first} to SCN {target_scn}"
        ));
        let shortened = Finding::warning(format!(
            "the log up to SCN {first} is acknowledged and released, so it was not tested"
        ));
        Ok((from > start).then_some(shortened).into_iter().chain([passed]).collect())
    }

    /// Checks the target, and waits until the log has all up to it.
    fn test_target(&self, stream: &Stream, start: Position, target: i64) -> Result<Scn> {
        let source = self.source(&stream.source)?;
        let (first, head) = (start.unit.scn.0, source.log()?.head().scn.0);
        if let Some(target) = u64::try_from(target).ok().filter(|target| (first..=head).contains(target)) {
            return Ok(Scn(target));
        }
        let now = source.current_scn()?.0;
        let problem = match u64::try_from(target) {
            Ok(target) if (first..=now).contains(&target) => {
                return source.ask(Errand::CatchUp).map(|_| Scn(target));
            }
            Ok(target) if target > now => "is in the future",
            _ => "is before the stream's start point",
        };
        Err(Error::usage(format!("target_scn {target} {problem}: the range is {first} to {now}"))
            .with_fix("give an SCN in that range, such as CURRENT_SCN of V$DATABASE"))
    }
}

/// Returns how many transactions there are.
fn scan(seat: &Seat, start: Position, target: Scn) -> Result<u64> {
    let log = &seat.log;
    let mut reached = seat.position();
    let mut reader = log.read(Some(reached.min(Position::end_of(log.id(), log.head()))))?;
    let mut transactions = 0;
    while reached.unit.scn <= target {
        if let Some(ending) = seat.ending() {
            return Err(Error::new(ErrorKind::WrongState, ending.message_and_fix().0)
                .during("the test was cut short"));
        }
        let Some(batch) = reader.next_batch()? else { break };
        batch.visit(|event| {
            reached = reached.max(event.position);
            if reached.unit.scn > target {
                return Ok(ControlFlow::Break(()));
            }
            if event.position > start && event.unit.kind == UnitKind::Transaction {
                transactions += u64::from(matches!(event.change, Change::Commit));
                require_begun_after(event, start.unit.scn)?;
            }
            Ok(ControlFlow::Continue(()))
        })?;
        seat.move_to(reached);
    }
    Ok(transactions)
}

fn require_begun_after(event: &Event<'_>, Scn(start): Scn) -> Result<()> {
    let (began, committed) = (event.unit.began.scn.0, event.position.unit.scn.0);
    match &event.change {
        Change::Ddl(ddl) if began < start => Err(Error::new(
            ErrorKind::WrongState,
            format!(
                "the DDL transaction {} ({}) began at SCN {began}, before the start point {start}, and committed \
                 after it; a safe start_scn is {committed}",
                event.unit.xid, ddl.command
            ),
        )
        .with_fix(format!("create the stream with start_scn => {committed}; or keep it, and it gets that transaction whole"))),
        _ => Ok(()),
    }
}
