//! What to try next, as commands that work as they are printed, from any directory.

use std::path::{Path, PathBuf};

use rowcast_streams::{ADMIN, admin_password_path};

use super::{FREE_STREAM, SOURCE, tree};
use crate::config::Config;
use crate::console::shell_word;
use crate::serve::addresses::{Addresses, reachable};

pub struct Guide {
    config: String,
    shop: String,
    sites: String,
    /// A shell expression for the password. With none, because the config has it, the programs ask.
    password: Option<String>,
    certificate: Option<String>,
}

impl Guide {
    pub fn new(config: &Config, config_path: &Path, shop_path: &Path) -> Self {
        let password_file = absolute(&admin_password_path(&config.instance.data_dir));
        Self {
            config: absolute(config_path),
            shop: absolute(shop_path),
            sites: if config.sites.is_empty() { String::new() } else { sites(config_path) },
            password: config.instance.admin_password.is_none().then(|| format!("\"$(cat {password_file})\"")),
            certificate: config.server.tls.as_ref().map(|tls| absolute(&tls.certificate)),
        }
    }

    pub fn text(&self, addresses: Addresses, login_link: &str) -> String {
        let Self { config, shop, sites, password, certificate } = self;
        let (rowcast, sql, http) = (program(), reachable(addresses.sql), reachable(addresses.http));
        let (variable, login) = match password {
            Some(password) => (format!("PGPASSWORD={password} "), format!("{ADMIN}:{password}")),
            None => (String::new(), ADMIN.into()),
        };
        let (trust, scheme) = match certificate {
            Some(file) => (format!(" --cacert {file}"), "https"),
            None => (String::new(), "http"),
        };
        format!(
            "\nYour turn, in another terminal. Write to the shop with any program:\n  \
             sqlite3 -cmd '.timeout 5000' {shop} \"INSERT INTO products VALUES (NULL, 'cocoa', 12)\"\n\
             Read the stream {FREE_STREAM:?}, which is yours, in either way:\n  \
             curl -sSN{trust} -u {login} '{scheme}://{http}/v1/streams/{FREE_STREAM}/events?until=caught-up'\n  \
             {rowcast} stream read {FREE_STREAM} -c {config} --until-caught-up\n\
             Manage streams in SQL:\n  \
             {variable}psql postgres://{ADMIN}@{sql}/{SOURCE} -c 'SELECT SERVER_NAME, STATUS FROM V$YSTREAM_SERVER'\n\
             {sites}Watch and manage it all in a browser. This link logs you in, once:\n  {login_link}\n\
             Press Ctrl-C to stop.\n"
        )
    }
}

pub fn without_server(config_path: &Path, shop_path: &Path) -> String {
    let (rowcast, config) = (program(), absolute(config_path));
    format!(
        "Made {}, four sites beside it, and {}. Serve them:\n  {rowcast} serve -c {config}\nThen, in another terminal:\n  \
         {rowcast} stream create {FREE_STREAM} -c {config}\n  \
         {rowcast} stream start {FREE_STREAM} -c {config}\n  \
         {rowcast} stream snapshot {FREE_STREAM} -c {config}\n  \
         {rowcast} stream read {FREE_STREAM} -c {config}\n{}\
         The server's log names the address of the manager, a web page, and the file with its password.\n",
        shop_path.display(),
        config_path.display(),
        sites(config_path)
    )
}

fn sites(config_path: &Path) -> String {
    let file = |site| absolute(&tree::path(config_path.parent().unwrap_or(Path::new("")), site));
    let ([first, second], central) = (tree::STORES.map(file), file(tree::CENTRAL));
    format!(
        "Write at one store, and find it at the other a second later:\n  \
         sqlite3 -cmd '.timeout 5000' {second} \"REPLACE INTO prices VALUES ('mate', 520)\"\n  \
         sqlite3 -cmd '.timeout 5000' {first} 'SELECT * FROM prices'\n  \
         {} site status {central}\n",
        program()
    )
}

/// Under `cargo run` the binary is not on the path.
fn program() -> String {
    let typed = PathBuf::from(std::env::args_os().next().unwrap_or_else(|| "rowcast".into()));
    if typed.components().count() > 1 { absolute(&typed) } else { shell_word(&typed) }
}

fn absolute(path: &Path) -> String {
    shell_word(&std::path::absolute(path).unwrap_or_else(|_| path.into()))
}
