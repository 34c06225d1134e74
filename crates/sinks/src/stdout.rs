//! The sink `-`.

use std::io;

use rowcast_model::{Error, Event, Position, Result};

use crate::lines::Lines;
use crate::{Context, Destination, Output, Sink, Stored};

pub struct Stdout;

impl Destination for Stdout {
    fn name(&self) -> String {
        "the standard output".into()
    }

    fn connect(&self, context: &Context) -> Result<Box<dyn Sink>> {
        let (mut output, is_durable) = (Output::stdout().map_err(failure)?, context.directory.is_some());
        if is_durable {
            output.cut_torn_line().map_err(failure)?;
        }
        Ok(Box::new(Printer { output, lines: Lines::new(context), is_durable }))
    }
}

struct Printer {
    output: Output,
    lines: Lines,
    is_durable: bool,
}

impl Sink for Printer {
    fn stored(&self) -> Stored {
        Stored::Never
    }

    fn accept(&mut self, event: &Event<'_>) -> Result<()> {
        self.lines.push(event);
        Ok(())
    }

    fn keeps_units_whole(&self) -> bool {
        false
    }

    fn is_full(&self) -> bool {
        self.lines.is_full()
    }

    fn flush(&mut self, _through: Position) -> Result<()> {
        self.output.write(&self.lines.bytes).map_err(failure)?;
        self.lines.clear();
        Ok(())
    }

    fn settle(&mut self) -> Result<()> {
        if self.is_durable { self.output.sync().map_err(failure) } else { Ok(()) }
    }
}

/// Never worth another try, which would print lines twice.
fn failure(error: io::Error) -> Error {
    if error.kind() == io::ErrorKind::BrokenPipe {
        return Error::stopped();
    }
    let Error { cause, fix, .. } = Error::io("write the output", &error);
    Error { fix, ..Error::failed(cause) }
}
