//! Runs the README and the tutorial as they are written. `docs/development.md` has their conventions.

use std::fs;
use std::path::Path;

use rowcast_testkit::{Database, KafkaCluster};
use tempfile::TempDir;

use crate::support::ports::Port;
use crate::support::process::{Launch, Running, shell};

const ROOT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../..");
/// These build or install. Each names a path in the repository.
const SET_UP: [&str; 3] = ["scripts/run ", "scripts/test ", "cargo install "];
const KEEPS_RUNNING: &str = "# keeps running";

/// Someone with an empty directory, who types all that a page says.
struct Reader {
    /// The variables of the shell are kept beside the directory `work`.
    home: TempDir,
    ports: [Port; 2],
    left_running: Vec<Running>,
}

impl Reader {
    /// Each of `stand_ins` is a server that the page names, and the one to use. Returns how many outputs it checked.
    fn follow(page: &str, stand_ins: &[(&str, String)]) -> usize {
        let (home, ports) = (tempfile::tempdir().unwrap(), [Port::claim(), Port::claim()]);
        fs::create_dir(home.path().join("work")).unwrap();
        fs::write(home.path().join("variables"), "").unwrap();
        let mut text = fs::read_to_string(Path::new(ROOT).join(page)).unwrap();
        text = text.replace(":7432", &format!(":{}", ports[0].number));
        text = text.replace(":7480", &format!(":{}", ports[1].number));
        for (named, used) in stand_ins {
            assert!(text.contains(named), "{page} no longer names {named}");
            text = text.replace(named, used);
        }

        let mut reader = Self { home, ports, left_running: Vec::new() };
        let (mut printed, mut checked) = (Vec::new(), 0);
        for block in text.split("```").skip(1).step_by(2) {
            match block.split_once('\n').unwrap() {
                ("sh", commands) => printed = reader.type_in(commands),
                ("toml", config) => fs::write(reader.config_path(), config).unwrap(),
                ("text" | "json", shown) => {
                    let is_same = shown.lines().count() == printed.len()
                        && shown.lines().zip(&printed).all(|(shown, line)| matches(shown, line));
                    assert!(is_same, "{page} shows:\n{shown}but it prints:\n{}", printed.join("\n"));
                    checked += 1;
                }
                (other, _) => panic!("{page} has a block of {other:?}, which nothing checks"),
            }
        }
        reader.left_running.into_iter().rev().for_each(|running| drop(running.stop().succeeded()));
        checked
    }

    /// Returns the lines of stdout.
    fn type_in(&mut self, commands: &str) -> Vec<String> {
        let (set_up, mut lines): (Vec<_>, Vec<_>) =
            commands.lines().partition(|line| SET_UP.iter().any(|start| line.starts_with(start)));
        for line in set_up {
            let path = line.split(' ').find(|word| word.contains('/')).unwrap();
            assert!(Path::new(ROOT).join(path).exists(), "{line}");
        }
        let endless = lines.pop_if(|last| last.contains(KEEPS_RUNNING));
        let script = lines.join("\n");
        assert!(
            !script.contains("rowcast serve") && !script.contains("quickstart"),
            "default ports: {script}"
        );
        let output = self.launch(&format!("{script}\nexport -p > ../variables")).run();
        assert_eq!(output.code, 0, "{script}\n{}", output.summary());
        if let Some(command) = endless {
            self.leave_running(command);
        }
        output.lines
    }

    fn leave_running(&mut self, command: &str) {
        if let Some(config) =
            fs::read_to_string(self.config_path()).ok().filter(|text| !text.contains("[listen]"))
        {
            let [sql, http] = self.ports.each_ref().map(|port| port.number);
            let listen = format!("[listen]\nsql = '127.0.0.1:{sql}'\nhttp = '127.0.0.1:{http}'\n");
            fs::write(self.config_path(), config + &listen).unwrap();
        }
        let signs: &[_] = match command.split(' ').nth(1) {
            Some("serve") => &["listening", "capturing"],
            Some("sync") => &["watching"],
            _ => &["capturing"],
        };
        let mut running = self.launch(&format!("exec {command}")).start();
        signs.iter().for_each(|sign| running.wait_for_stderr(sign));
        self.left_running.push(running);
    }

    fn launch(&self, script: &str) -> Launch {
        let script = format!("set -aeu -o pipefail; source ../variables\n{script}");
        shell(&script).in_directory(&self.home.path().join("work"))
    }

    fn config_path(&self) -> std::path::PathBuf {
        self.home.path().join("work/rowcast.toml")
    }
}

/// `…` stands for any text.
fn matches(shown: &str, line: &str) -> bool {
    let Some((start, rest)) = shown.split_once('…') else { return shown == line };
    line.strip_prefix(start)
        .is_some_and(|line| (0..=line.len()).filter_map(|at| line.get(at..)).any(|end| matches(rest, end)))
}

#[test]
#[cfg(feature = "kafka")]
fn the_commands_of_the_readme_print_what_it_shows() {
    let (db, kafka) = (Database::dedicated(&[]), KafkaCluster::mock(1));
    db.run("CREATE TABLE orders (id int PRIMARY KEY, total numeric(8,2)); INSERT INTO orders VALUES (7, 10)");
    let stand_ins = [("postgres://app@localhost/shop", db.url()), ("kafka://localhost:9092", kafka.url())];
    assert_eq!(Reader::follow("README.md", &stand_ins), 1);
}

#[test]
fn the_commands_of_the_tutorial_print_what_it_shows() {
    assert_eq!(Reader::follow("docs/tutorial.md", &[]), 6);
}

#[test]
fn only_an_ellipsis_hides_a_difference() {
    assert!(matches("a…c…", "abécd") && matches("a…", "a"));
    assert!(!matches("a…c", "abcd") && !matches("a", "ab") && !matches("b…", "ab"));
}
