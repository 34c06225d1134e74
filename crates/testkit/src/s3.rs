//! SeaweedFS as an S3 server with one bucket, on loopback ports.

use std::fs;
use std::path::PathBuf;

use serde_json::json;

use crate::PASSWORD;
use crate::daemon::Daemon;
use crate::server::free_port;

const KEY: &str = "rowcast";
const BUCKET: &str = "logs";

pub struct S3Server(Daemon);

impl S3Server {
    /// `ROWCAST_TEST_SEAWEEDFS_BIN` is the directory of `weed`, unless that is on the path.
    pub fn start() -> Self {
        let server = Self(Daemon::new("s3"));
        let (daemon, directory) = (&server.0, server.0.directory.display());
        let credentials = [json!({ "accessKey": KEY, "secretKey": PASSWORD })];
        let identity =
            json!({ "name": KEY, "credentials": credentials, "actions": ["Admin", "Read", "Write", "List"] });
        fs::write(daemon.directory.join("s3.json"), json!({ "identities": [identity] }).to_string()).unwrap();
        let programs = std::env::var_os("ROWCAST_TEST_SEAWEEDFS_BIN").unwrap_or_default();
        let mut weed = daemon.command(PathBuf::from(programs).join("weed"));
        weed.args([
            &format!("-logdir={directory}"),
            "server",
            &format!("-dir={directory}"),
            &format!("-s3.port={}", daemon.port),
        ]);
        weed.args(["-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-master.telemetry=false", "-master.peers=none"]);
        weed.args([
            "-master.volumeSizeLimitMB=256",
            "-volume.max=100",
            "-s3",
            "-s3.config=s3.json",
            "-s3.port.iceberg=0",
        ]);
        let others = [
            "s3.port.grpc",
            "master.port",
            "master.port.grpc",
            "volume.port",
            "volume.port.grpc",
            "filer.port",
            "filer.port.grpc",
        ];
        weed.args(others.map(|name| format!("-{name}={}", free_port())));
        // Some of the first objects wait many seconds for their volumes to be made.
        daemon.boot(weed, || {
            server.request("PUT", "");
            (0..16).all(|number| server.request("PUT", &format!("/ready/{number}")).is_some())
        });
        server
    }

    pub fn port(&self) -> u16 {
        self.0.port
    }

    /// As the config takes it, by way of `port`.
    pub fn url_for(&self, port: u16) -> String {
        format!("s3://{KEY}:{PASSWORD}@{BUCKET}/under/here?endpoint=http://127.0.0.1:{port}")
    }

    /// The first thousand objects below the URL's prefix, by their names from there.
    pub fn objects(&self) -> Vec<String> {
        let listing = self.request("GET", "").expect("the bucket can be listed");
        listing
            .split("<Key>under/here/")
            .skip(1)
            .filter_map(|rest| Some(rest.split_once('<')?.0.to_owned()))
            .collect()
    }

    fn request(&self, method: &str, path: &str) -> Option<String> {
        let mut curl = self.0.command("curl");
        curl.args([
            "--silent",
            "--fail",
            "--max-time",
            "20",
            "--aws-sigv4",
            "aws:amz:us-east-1:s3",
            "--request",
            method,
        ]);
        curl.args([
            "--user",
            &format!("{KEY}:{PASSWORD}"),
            "--header",
            "x-amz-content-sha256: UNSIGNED-PAYLOAD",
        ]);
        curl.args(if path.is_empty() { &[][..] } else { &["--data-binary", "x"] });
        let output =
            curl.arg(format!("http://127.0.0.1:{}/{BUCKET}{path}", self.port())).output().expect("curl runs");
        output.status.success().then(|| String::from_utf8_lossy(&output.stdout).into_owned())
    }
}
