//! SQLite under a server.

mod journal;
mod supplemental;

use std::sync::{Mutex, MutexGuard};

use serde_json::Value;

use super::scenarios::Engine;
use crate::sqlite_source::harness::{App, connect};

/// An application that threads can share.
struct SharedApp(Mutex<App>);

impl SharedApp {
    fn new(schema: &str) -> Self {
        Self(Mutex::new(App::new(schema)))
    }

    fn app(&self) -> MutexGuard<'_, App> {
        self.0.lock().unwrap()
    }
}

impl Engine for SharedApp {
    fn schema(&self) -> &str {
        "main"
    }

    fn url(&self) -> String {
        self.app().path.display().to_string()
    }

    fn connect(&self) -> Box<dyn FnMut(&str) + '_> {
        let connection = connect(&self.app().path);
        Box::new(move |sql| connection.execute_batch(sql).unwrap())
    }

    fn rows(&self, table: &str) -> Vec<Value> {
        self.app().rows(table)
    }
}
