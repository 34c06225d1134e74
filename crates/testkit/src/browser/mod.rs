//! A browser that is worked by keyboard. Controls and regions are found by their accessible names.

mod devtools;

use std::path::Path;
use std::time::{Duration, Instant};

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use self::devtools::Tab;

/// Long enough for a busy machine. It only ever runs out in a test that fails.
const PATIENCE: Duration = Duration::from_secs(90);
const POLL_EVERY: Duration = Duration::from_millis(20);
const WINDOW_HEIGHT: u32 = 800;

/// Dropping it fails the test if a page has thrown an exception, or broken its content security policy.
pub struct Browser(Tab);

#[derive(Clone, Copy)]
pub enum Key {
    Tab,
    Enter,
    Escape,
    Space,
}

/// A part of the page, or with no name all of it.
#[derive(Clone, Copy)]
pub struct Region<'a> {
    browser: &'a Browser,
    name: &'a str,
}

impl Browser {
    pub fn start() -> Self {
        let browser = Self(Tab::open());
        for domain in ["Runtime", "Log", "Page"] {
            browser.call(&format!("{domain}.enable"), json!({}));
        }
        browser.call("Page.addScriptToEvaluateOnNewDocument", json!({ "source": include_str!("probe.js") }));
        browser.call("Emulation.setFocusEmulationEnabled", json!({ "enabled": true }));
        browser.emulate(1280, "light");
        browser
    }

    #[track_caller]
    fn call(&self, method: &str, parameters: Value) -> Value {
        self.0.call(method, parameters).expect(method)
    }

    pub fn open(&self, url: &str) {
        self.call("Page.navigate", json!({ "url": url }));
    }

    pub fn emulate(&self, width: u32, color_scheme: &str) {
        let window =
            json!({ "width": width, "height": WINDOW_HEIGHT, "deviceScaleFactor": 1, "mobile": false });
        self.call("Emulation.setDeviceMetricsOverride", window);
        let features = json!([{ "name": "prefers-color-scheme", "value": color_scheme }]);
        self.call("Emulation.setEmulatedMedia", json!({ "features": features }));
    }

    /// Until the page as it is now has been drawn.
    pub fn wait_for_paint(&self) {
        self.run("new Promise((done) => requestAnimationFrame(() => setTimeout(done)))");
    }

    /// The value of a JavaScript expression, or of the promise that it gives.
    #[track_caller]
    pub fn run(&self, script: &str) -> Value {
        self.try_run(script).expect("the script runs")
    }

    fn try_run(&self, script: &str) -> Result<Value, String> {
        let request = json!({ "expression": script, "returnByValue": true, "awaitPromise": true });
        let mut outcome = self.0.call("Runtime.evaluate", request)?;
        match outcome.get("exceptionDetails") {
            Some(exception) => Err(exception.to_string()),
            None => Ok(outcome["result"]["value"].take()),
        }
    }

    /// A script fails while a page is being loaded, so a failure only counts at the end.
    #[track_caller]
    pub fn wait_until(&self, condition: &str) {
        let began = Instant::now();
        loop {
            let outcome = self.try_run(condition);
            if outcome == Ok(Value::Bool(true)) {
                return;
            }
            let page =
                || self.run("document.body.innerText").as_str().unwrap_or_default().replace("\n\n", "\n");
            assert!(began.elapsed() < PATIENCE, "{condition} is {outcome:?} in:\n{}", page());
            std::thread::sleep(POLL_EVERY);
        }
    }

    pub fn press(&self, key: Key) {
        let (name, code, text) = match key {
            Key::Tab => ("Tab", 9, ""),
            Key::Enter => ("Enter", 13, "\r"),
            Key::Escape => ("Escape", 27, ""),
            Key::Space => (" ", 32, " "),
        };
        for (kind, text) in [("keyDown", text), ("keyUp", "")] {
            let event = json!({ "type": kind, "key": name, "windowsVirtualKeyCode": code, "text": text });
            self.call("Input.dispatchKeyEvent", event);
        }
    }

    /// Into the control that has the focus.
    pub fn type_text(&self, text: &str) {
        self.call("Input.insertText", json!({ "text": text }));
    }

    /// A PNG of the whole page, or of the window while a dialog is open.
    pub fn save_screenshot(&self, path: &Path) {
        let clip = self.run(
            "document.querySelector('dialog[open]') ? null
             : { x: 0, y: 0, width: innerWidth, height: document.documentElement.scrollHeight, scale: 1 }",
        );
        let request =
            if clip.is_null() { json!({}) } else { json!({ "clip": clip, "captureBeyondViewport": true }) };
        let picture = self.call("Page.captureScreenshot", request);
        std::fs::write(path, BASE64_STANDARD.decode(picture["data"].as_str().unwrap()).unwrap()).unwrap();
    }

    pub fn page(&self) -> Region<'_> {
        self.region("")
    }

    pub fn region<'a>(&'a self, name: &'a str) -> Region<'a> {
        Region { browser: self, name }
    }
}

impl Region<'_> {
    /// Any white space counts as one space.
    #[track_caller]
    pub fn shows(self, text: &str) -> Self {
        self.browser.wait_until(&format!("probe.text({}).includes({})", json!(self.name), json!(text)));
        self
    }

    #[track_caller]
    pub fn lacks(self, text: &str) -> Self {
        self.browser.wait_until(&format!("!probe.text({}).includes({})", json!(self.name), json!(text)));
        self
    }

    /// Waits for the control with that name, or else the first whose name begins so.
    #[track_caller]
    fn focus(self, control: &str) {
        self.browser.wait_until(&format!("probe.focus({}, {})", json!(self.name), json!(control)));
    }

    /// A link or a button.
    #[track_caller]
    pub fn activate(self, control: &str) -> Self {
        self.focus(control);
        self.browser.press(Key::Enter);
        self
    }

    #[track_caller]
    pub fn tick(self, checkbox: &str) -> Self {
        self.focus(checkbox);
        self.browser.press(Key::Space);
        self
    }

    /// Replaces what the field holds.
    #[track_caller]
    pub fn fill(self, field: &str, text: &str) -> Self {
        self.focus(field);
        self.browser.run("document.activeElement.select()");
        self.browser.type_text(text);
        self
    }

    #[track_caller]
    pub fn choose(self, select: &str, option: &str) -> Self {
        self.focus(select);
        self.browser.run(&format!("probe.choose({})", json!(option)));
        self
    }

    /// Activates a dialog's button, and waits until the dialog has closed.
    #[track_caller]
    pub fn submit(self, button: &str) -> Self {
        self.browser.wait_until("document.querySelector('dialog[open]') !== null");
        self.activate(button);
        self.browser.wait_until("document.querySelector('dialog') === null");
        self
    }

    /// Waits until a dialog with that title is open. It is then all of the page that can be reached.
    #[track_caller]
    pub fn dialog(self, title: &str) -> Self {
        self.browser
            .wait_until(&format!("document.querySelector('dialog[open]')?.ariaLabel === {}", json!(title)));
        self.browser.page()
    }
}
