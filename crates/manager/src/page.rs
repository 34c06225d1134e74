//! The files of the web page, in the binary.

macro_rules! files {
    ($($name:literal),* $(,)?) => { [$(($name, include_str!(concat!("../page/", $name)))),*] };
}

const FILES: &[(&str, &str)] = &files![
    "api.js",
    "icon.svg",
    "index.html",
    "main.js",
    "shell.js",
    "state.js",
    "style/content.css",
    "style/controls.css",
    "style/frame.css",
    "style/pictures.css",
    "ui/charts.js",
    "ui/dom.js",
    "ui/format.js",
    "ui/forms.js",
    "ui/icons.js",
    "ui/parts.js",
    "ui/picker.js",
    "ui/tables.js",
    "ui/tree-layout.js",
    "views/audit.js",
    "views/conflicts.js",
    "views/history.js",
    "views/jobs.js",
    "views/live.js",
    "views/login.js",
    "views/overview.js",
    "views/problems.js",
    "views/site-actions.js",
    "views/site-list.js",
    "views/site-tables.js",
    "views/site.js",
    "views/sites.js",
    "views/stream-actions.js",
    "views/stream.js",
    "views/streams.js",
    "views/tree.js",
];

/// Its media type and its text.
pub fn page_file(name: &str) -> Option<(&'static str, &'static str)> {
    let (_, text) = FILES.iter().find(|(known, _)| *known == name)?;
    let media_type = match name.rsplit_once('.')?.1 {
        "html" => "text/html; charset=utf-8",
        "css" => "text/css; charset=utf-8",
        "svg" => "image/svg+xml",
        _ => "text/javascript; charset=utf-8",
    };
    Some((media_type, text))
}
