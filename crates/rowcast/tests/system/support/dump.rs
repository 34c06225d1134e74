//! Backups, by each engine's own programs.

use std::fs::{self, File};
use std::path::Path;

use rowcast_testkit::FirebirdDatabase;

use super::tree::{Engine, SiteDb};

impl SiteDb {
    /// The file must be missing or empty.
    pub fn dump_to(&self, file: &Path) {
        match self.engine() {
            Engine::Sqlite => self.run(&format!("VACUUM INTO '{}'", file.display())),
            Engine::Postgres => {
                self.database().run_program("pg_dump", &["-f", file.to_str().unwrap()]);
                // An older psql knows neither `\restrict` nor `\unrestrict`.
                let text = fs::read_to_string(file).unwrap();
                let is_known =
                    |line: &&str| !line.starts_with("\\restrict") && !line.starts_with("\\unrestrict");
                fs::write(file, text.split_inclusive('\n').filter(is_known).collect::<String>()).unwrap();
            }
            Engine::Mysql => {
                let mut dumper = self.mysql().client_program("mariadb-dump");
                dumper.args(["--routines", "--hex-blob", &self.mysql().name]);
                assert!(dumper.stdout(File::create(file).unwrap()).status().unwrap().success());
            }
            Engine::Firebird => self.firebird().back_up(file),
        }
    }

    /// A new database on the engine's shared server.
    pub fn from_dump(engine: Engine, file: &Path) -> Self {
        match engine {
            Engine::Sqlite => {
                let copy = Self::missing_sqlite();
                fs::copy(file, copy.path()).unwrap();
                copy
            }
            Engine::Postgres => {
                let (copy, file) = (Self::postgres(), file.to_str().unwrap());
                copy.database().run_program("psql", &["-X", "-q", "-v", "ON_ERROR_STOP=1", "-f", file]);
                copy
            }
            Engine::Mysql => {
                let copy = Self::new(engine);
                let mut loader = copy.mysql().client_program("mariadb");
                loader.arg(&copy.mysql().name).stdin(File::open(file).unwrap());
                assert!(loader.status().unwrap().success());
                copy
            }
            Engine::Firebird => Self::in_firebird(FirebirdDatabase::from_backup(file)),
        }
    }
}
