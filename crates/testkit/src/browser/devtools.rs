//! One headless Chromium for the whole test program, and its DevTools protocol over a pipe. It ends when the pipe
//! closes, which is however this process ends.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::{BufRead, BufReader, Write};
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::mpsc::{self, Sender};
use std::sync::{LazyLock, Mutex};

use serde_json::{Value, json};

use super::PATIENCE;

/// Chromium wants the pipe as the descriptors 3 and 4.
const LAUNCH: &str = r#"chromium "$@" --user-data-dir="$TMPDIR" 3<&0 4>&1 </dev/null >&2; rm -rf "$TMPDIR""#;
const FLAGS: [&str; 14] = [
    "--headless",
    "--hide-scrollbars",
    "--remote-debugging-pipe",
    "--no-first-run",
    "--no-startup-window",
    "--no-proxy-server",
    "--disable-gpu",
    "--disable-quic",
    "--disable-background-networking",
    "--disable-background-timer-throttling",
    "--disable-component-update",
    "--disable-extensions",
    "--disable-sync",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
];

static CHROMIUM: LazyLock<Chromium> = LazyLock::new(Chromium::launch);

struct Chromium {
    process: Mutex<Child>,
    log: PathBuf,
    last_id: AtomicU64,
    /// By the id of the call.
    callers: Mutex<HashMap<u64, Sender<Value>>>,
    /// Uncaught exceptions, and what a content security policy has blocked.
    complaints: Mutex<Vec<Value>>,
}

impl Chromium {
    fn launch() -> Self {
        let is_installed = Command::new("chromium").arg("--version").output().is_ok();
        assert!(is_installed, "chromium is not on the path: run scripts/test");
        let directory = tempfile::Builder::new().prefix("rowcast-chromium-").tempdir().unwrap().keep();
        let (mut command, log) = (Command::new("sh"), directory.join("log"));
        command.args(["-c", LAUNCH, "sh"]).args(FLAGS).env("TMPDIR", &directory).process_group(0);
        // Its sandbox does not start as root.
        command.args(nix::unistd::geteuid().is_root().then_some("--no-sandbox"));
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(File::create(&log).unwrap());
        let mut process = command.spawn().expect("sh runs");
        let output = BufReader::new(process.stdout.take().unwrap());
        std::thread::spawn(move || {
            output
                .split(0)
                .map_while(|text| serde_json::from_slice(&text.ok()?).ok())
                .for_each(|it| CHROMIUM.take(it));
        });
        let (last_id, callers, complaints) = Default::default();
        Self { process: Mutex::new(process), log, last_id, callers, complaints }
    }

    fn take(&self, message: Value) {
        if let Some(caller) = message["id"].as_u64().and_then(|id| self.callers.lock().unwrap().remove(&id)) {
            let _ = caller.send(message);
        } else if message["method"] == "Runtime.exceptionThrown"
            || message["params"]["entry"]["source"] == "security"
        {
            self.complaints.lock().unwrap().push(message);
        }
    }

    fn call(&self, mut request: Value) -> Result<Value, String> {
        let (id, (caller, answers)) = (self.last_id.fetch_add(1, Ordering::Relaxed), mpsc::channel());
        request["id"] = id.into();
        self.callers.lock().unwrap().insert(id, caller);
        // If this fails, so does the wait for the answer, which says more.
        let _ =
            self.process.lock().unwrap().stdin.as_mut().unwrap().write_all(format!("{request}\0").as_bytes());
        let mut answer = answers.recv_timeout(PATIENCE).map_err(|_| {
            format!(
                "chromium does not answer; its log is:\n{}",
                fs::read_to_string(&self.log).unwrap_or_default()
            )
        })?;
        answer.get_mut("result").map(Value::take).ok_or_else(|| answer["error"].to_string())
    }
}

/// With cookies of its own.
pub struct Tab {
    context: Value,
    session: Value,
}

impl Tab {
    pub fn open() -> Self {
        let call = |method, parameters| {
            CHROMIUM.call(json!({ "method": method, "params": parameters })).expect(method)
        };
        let context = call("Target.createBrowserContext", json!({}));
        let tab = call(
            "Target.createTarget",
            json!({ "url": "about:blank", "browserContextId": context["browserContextId"] }),
        );
        let mut attached =
            call("Target.attachToTarget", json!({ "targetId": tab["targetId"], "flatten": true }));
        Self { context, session: attached["sessionId"].take() }
    }

    pub fn call(&self, method: &str, parameters: Value) -> Result<Value, String> {
        CHROMIUM.call(json!({ "sessionId": self.session, "method": method, "params": parameters }))
    }
}

impl Drop for Tab {
    fn drop(&mut self) {
        let _ = CHROMIUM.call(json!({ "method": "Target.disposeBrowserContext", "params": self.context }));
        let is_own = |complaint: &mut Value| complaint["sessionId"] == self.session;
        let complaints = Value::from_iter(CHROMIUM.complaints.lock().unwrap().extract_if(.., is_own));
        match std::thread::panicking() {
            true => eprintln!("the page's complaints: {complaints}"),
            false => assert_eq!(complaints, json!([])),
        }
    }
}
