//! `rowcast quickstart`: a small SQLite shop, a pretend application that writes to it, a tree of sites,
//! and a server.

mod guide;
mod shop;
mod tree;

use std::fs;
use std::io::ErrorKind;
use std::net::TcpListener;
use std::path::Path;

use rowcast_capture::StopFlag;
use rowcast_model::{Error, Result};
use serde_json::json;

use self::guide::Guide;
use self::shop::Shop;
use crate::cli::{LogFormat, LogLevel, QuickstartArguments, ReadArguments};
use crate::config::{Config, DEFAULT_HTTP_ADDRESS, DEFAULT_SQL_ADDRESS};
use crate::remote::{Connection, read};
use crate::serve::{self, Serving};
use crate::{console, signals};

const SOURCE: &str = "shop";
/// A stream has one reader, so the user gets one of their own.
const SHOWN_STREAM: &str = "quickstart";
const FREE_STREAM: &str = "demo";
/// Marks the config as ours, so that quickstart never makes streams on anyone's real server.
const CONFIG_HEADING: &str = "# Made by `rowcast quickstart`.";

pub fn run(arguments: &QuickstartArguments) -> Result<()> {
    let (config_path, shop_path) = (arguments.dir.join("rowcast.toml"), arguments.dir.join("shop.db"));
    let has_config = has_our_config(&config_path)?;
    tree::check_room(&arguments.dir)?;
    let shop = Shop::open(&arguments.dir, &shop_path)?;
    tree::make(&arguments.dir)?;
    if !has_config {
        rowcast_sinks::replace_file(&config_path, config_text().as_bytes())
            .map_err(|error| Error::io(format_args!("write {}", config_path.display()), &error))?;
    }
    if arguments.no_serve {
        console::write(&guide::without_server(&config_path, &shop_path));
        return Ok(());
    }

    let stop = signals::install()?;
    serve::logging::start(LogFormat::Text, LogLevel::Warn);
    let mut config = Config::load(&config_path)?;
    [&mut config.server.sql, &mut config.server.http].into_iter().for_each(avoid_taken_port);
    let guide = Guide::new(&config, &config_path, &shop_path);
    let sites = (!config.sites.is_empty()).then_some(&*arguments.dir);
    let serving = Serving::start(config)?;
    let guide = serving.login_link().map(|link| guide.text(serving.addresses, &link));
    let shown = guide.and_then(|guide| show(&config_path, &shop, sites, &guide, &stop));
    serving.shut_down();
    shown
}

fn config_text() -> String {
    format!(
        "{CONFIG_HEADING} Paths are relative to this file.\n\
         data_dir = \"rowcast-data\"\n\n\
         [listen]\nsql = \"{DEFAULT_SQL_ADDRESS}\"\nhttp = \"{DEFAULT_HTTP_ADDRESS}\"\n\n\
         [sources.{SOURCE}]\nurl = \"sqlite:shop.db\"\n{}",
        tree::config_text()
    )
}

fn has_our_config(path: &Path) -> Result<bool> {
    match fs::read(path) {
        Ok(text) if String::from_utf8_lossy(&text).contains(CONFIG_HEADING) => Ok(true),
        Ok(_) => Err(not_ours(path)),
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(false),
        Err(error) => Err(Error::io(format_args!("read {}", path.display()), &error)),
    }
}

fn not_ours(path: &Path) -> Error {
    Error::failed(format!("{} is there already, and quickstart did not make it", path.display()))
        .with_fix("name another directory, as in: rowcast quickstart demo")
}

fn avoid_taken_port(address: &mut String) {
    if TcpListener::bind(&*address).is_err_and(|error| error.kind() == ErrorKind::AddrInUse)
        && let Some((host, _)) = address.rsplit_once(':')
    {
        console::say("", &format!("{address} is taken, so a free port is used"), None);
        *address = format!("{host}:0");
    }
}

/// Runs until a signal, or until stdout is closed.
fn show(config_path: &Path, shop: &Shop, sites: Option<&Path>, guide: &str, stop: &StopFlag) -> Result<()> {
    let connection = Connection::open(config_path, None)?;
    for name in [SHOWN_STREAM, FREE_STREAM] {
        start_stream(&connection, name)?;
    }
    console::write(&format!(
        "A small shop is in {}. A server captures it, and this is its stream {SHOWN_STREAM:?}:\n",
        shop.path().display()
    ));
    let arguments = ReadArguments {
        name: SHOWN_STREAM.into(),
        after: None,
        until_caught_up: false,
        format: rowcast_format::Format::Native,
        no_ack: false,
        user: None,
    };
    std::thread::scope(|scope| {
        let reader = scope.spawn(|| match read::run(&connection, &arguments, stop) {
            // The user may stop or drop this stream too, and the server goes on.
            Err(error) => {
                console::say("", &format!("changes are no longer shown here: {}", error.cause), None)
            }
            Ok(()) => stop.raise(),
        });
        let told =
            shop.tell_story(stop).and_then(|()| sites.map_or(Ok(()), |dir| tree::tell_story(dir, stop)));
        if told.is_ok() {
            console::write(guide);
            serve::wait_for(stop);
        }
        stop.raise();
        reader.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
        told
    })
}

/// An earlier run may have left it in any state.
fn start_stream(connection: &Connection, name: &str) -> Result<()> {
    let run = |text: &str| connection.statement(Some(SOURCE), text, &[json!(name)]);
    let found = run("SELECT STATUS FROM V$YSTREAM_SERVER WHERE SERVER_NAME = $1")?;
    let status = found.rows.iter().flatten().next();
    if status.is_none() {
        run("CALL DBMS_YSTREAM_ADM.CREATE($1)")?;
    }
    if status.is_none_or(|status| status == "CREATED" || status == "STOPPED") {
        run("CALL DBMS_YSTREAM_ADM.START($1)")?;
    }
    Ok(())
}
