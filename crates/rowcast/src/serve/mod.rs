//! `rowcast serve`.

pub mod addresses;
pub mod logging;

use std::process::ExitCode;
use std::time::Duration;

use rowcast_capture::StopFlag;
use rowcast_manager::Manager;
use rowcast_model::Result;
use rowcast_server::Server;
use rowcast_streams::{Instance, admin_password_path};
use tracing::{error, info, warn};

use self::addresses::{AddressFile, Addresses};
use crate::cli::{LogFormat, ServeArguments};
use crate::config::Config;
use crate::signals;
use crate::sites::Schedules;

const SIGNAL_CHECK: Duration = Duration::from_millis(50);

pub fn run(arguments: &ServeArguments) -> Result<ExitCode> {
    logging::start(arguments.log_format, arguments.log_level);
    let served = signals::install().and_then(|stop| {
        let serving = Serving::start(Config::load(&arguments.config.path)?)?;
        wait_for(&stop);
        serving.shut_down();
        Ok(ExitCode::SUCCESS)
    });
    match served {
        Err(error) if arguments.log_format == LogFormat::Json => {
            error!(fix = error.fix, "{}", error.cause);
            Ok(crate::exit_code(&error))
        }
        served => served,
    }
}

pub fn wait_for(stop: &StopFlag) {
    while !stop.is_raised() {
        std::thread::sleep(SIGNAL_CHECK);
    }
}

/// An instance with its ports open.
pub struct Serving {
    pub addresses: Addresses,
    server: Server,
    address_file: AddressFile,
    schedules: Schedules,
}

impl Serving {
    pub fn start(Config { instance: settings, server: listen, sites }: Config) -> Result<Self> {
        let (data_dir, tls) = (settings.data_dir.clone(), listen.tls.is_some());
        let has_own_password = settings.admin_password.is_some();
        info!(version = %env!("CARGO_PKG_VERSION"), data_dir = %data_dir.display(), "starting");
        if settings.sources.is_empty() && sites.is_empty() {
            warn!(
                fix = "add a [sources.NAME] or [sites.NAME] section with a url",
                "the config names no source and no site"
            );
        }
        let instance = Instance::open(settings)?;
        let started = instance.with_reserve(|| AddressFile::claim(&data_dir)).and_then(|mut address_file| {
            let holder = instance.clone();
            let schedules = Schedules::start(sites, move |site| holder.has_duty(&format!("site {site}")))?;
            let manager = Manager::start(instance.clone(), schedules.sites.clone())?;
            let server = Server::start(instance.clone(), schedules.gate.clone(), manager, listen)?;
            let (sql, http) = (server.sql_address(), server.http_address());
            let addresses = Addresses { sql, http, tls, pid: std::process::id() };
            instance.with_reserve(|| address_file.publish(addresses))?;
            Ok(Self { addresses, server, address_file, schedules })
        });
        let serving = started.inspect_err(|_| instance.shut_down())?;

        if has_own_password {
            info!("the password of admin is admin_password in the config");
        } else {
            info!(file = %admin_password_path(&data_dir).display(), "the password of admin is in a file");
        }
        let Addresses { sql, http, .. } = serving.addresses;
        for address in
            [sql, http].into_iter().filter(|address| !tls && !address.ip().to_canonical().is_loopback())
        {
            warn!(
                %address,
                fix = "set tls_cert and tls_key under [listen]",
                "this port is open beyond loopback without TLS, so the network can read what passes through it"
            );
        }
        info!(url = %serving.addresses.manager_url(), "the manager is a web page");
        info!(%sql, %http, tls, "listening");
        Ok(serving)
    }

    /// It works once.
    pub fn login_link(&self) -> Result<String> {
        Ok(format!("{}#{}", self.addresses.manager_url(), self.server.login_fragment()?))
    }

    pub fn shut_down(self) {
        info!("shutting down");
        drop(self.schedules);
        // Before the server, as the next server may begin once the data directory is free.
        drop(self.address_file);
        self.server.shut_down();
        info!("stopped");
    }
}
