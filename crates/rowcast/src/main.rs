//! The command line, and the only place that names every engine.

mod allocator;
mod check;
mod cli;
mod cluster;
mod config;
mod console;
mod destinations;
mod pipe;
mod quickstart;
mod remote;
mod serve;
mod signals;
mod sites;
mod sources;

use std::io::Write;
use std::process::ExitCode;

use clap::CommandFactory;
use rowcast_model::{Error, ErrorKind, Result};

use crate::cli::{Cli, Command};

fn main() -> ExitCode {
    match run(cli::parse().command) {
        Ok(code) => code,
        Err(error) if error.kind == ErrorKind::Stopped => ExitCode::SUCCESS,
        Err(error) => {
            console::report_error(&error);
            exit_code(&error)
        }
    }
}

fn exit_code(error: &Error) -> ExitCode {
    ExitCode::from(if error.kind == ErrorKind::Usage { 2 } else { 1 })
}

fn run(command: Command) -> Result<ExitCode> {
    match command {
        Command::Check(arguments) => return check::run(&arguments),
        Command::Serve(arguments) => {
            allocator::keep_lean();
            return serve::run(&arguments);
        }
        Command::Sql(arguments) => return remote::sql::run(&arguments),
        Command::Sites(command) => return sites::run(command),
        Command::Stream(arguments) => remote::stream::run(&arguments)?,
        Command::Source(arguments) => remote::source::run(&arguments)?,
        Command::Sink(arguments) => remote::sink::run(&arguments)?,
        Command::Cluster(arguments) => cluster::run(&arguments)?,
        Command::Tail(arguments) => pipe::tail(&arguments, &signals::install()?)?,
        Command::Pipe(arguments) => return pipe::run(&arguments, &signals::install()?),
        Command::Quickstart(arguments) => quickstart::run(&arguments)?,
        Command::Uninstall { url, json } => uninstall(&url, json)?,
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "rowcast", &mut script);
            print(&String::from_utf8_lossy(&script))?;
        }
        Command::Man { dir } => std::fs::create_dir_all(&dir)
            .and_then(|()| clap_mangen::generate_to(Cli::command(), &dir))
            .map_err(|error| Error::io(format_args!("write the man pages in {dir:?}"), &error))?,
    }
    Ok(ExitCode::SUCCESS)
}

fn uninstall(url: &str, json: bool) -> Result<()> {
    let source = sources::open(url)?;
    let mut removed = source.uninstall(&Default::default())?;
    removed.extend(sites::uninstall(url)?);
    if json {
        return print(&format!("{}\n", serde_json::json!({ "removed": removed })));
    }
    if removed.is_empty() {
        return print(&format!("{} holds nothing of Rowcast's\n", console::printable(&source.name())));
    }
    removed.iter().try_for_each(|thing| print(&format!("removed {}\n", console::printable(thing))))
}

/// Writes a report to stdout. A reader that has gone is no error.
fn print(text: &str) -> Result<()> {
    match std::io::stdout().write_all(text.as_bytes()) {
        Err(error) if error.kind() != std::io::ErrorKind::BrokenPipe => {
            Err(Error::io("write the output", &error))
        }
        _ => Ok(()),
    }
}
