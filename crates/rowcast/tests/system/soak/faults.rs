//! What goes wrong. Each fault is over when `strike` returns, but Rowcast may not have recovered.

use std::sync::atomic::Ordering::SeqCst;
use std::thread::sleep;
use std::time::Duration;

use fastrand::Rng;
use rowcast_testkit::{KafkaFault, KafkaRequest};

use super::outlets::Outlets;
use super::rig::{ENGINES, Rig};
use crate::support::tree::Engine;

#[derive(Clone, Copy, Debug)]
pub enum Fault {
    KillServer,
    RestartServer,
    KillBranch,
    KillServerOnFullDisk,
    FullDisk,
    Crash(Engine),
    Cut(Engine),
    /// Its connections lose all that is sent, and neither end is told.
    Silence(Engine),
    CutLink,
    KafkaErrors,
    KillNats,
    WebhookDown,
    /// No fault, but work that the next one may interrupt.
    Snapshot(Engine),
}

impl Fault {
    pub fn pick(random: &mut Rng, may_restart: bool) -> Self {
        use Fault::*;
        let (server, any) = (ENGINES[random.usize(..3)], ENGINES[random.usize(..4)]);
        let restarts = [KillServer, KillServer, KillServer, RestartServer, KillBranch, KillServerOnFullDisk];
        let network = [Cut(server), Cut(server), Silence(server), CutLink];
        let rest = [FullDisk, FullDisk, Crash(server), KafkaErrors, KillNats, WebhookDown, Snapshot(any)];
        random.choice([if may_restart { &restarts[..] } else { &[] }, &network, &rest].concat()).unwrap()
    }

    pub fn strike(self, rig: &Rig, outlets: &mut Outlets, random: &mut Rng) {
        let host = |engine| rig.hosts.iter().find(|host| host.source.engine() == engine).unwrap();
        let network = |engine| &host(engine).network.as_ref().unwrap().0;
        let a_while = Duration::from_millis(random.u64(100..4000));
        match self {
            Self::KillServer | Self::KillBranch => {
                let served = if matches!(self, Self::KillServer) { &rig.server } else { &rig.branch };
                served.kill();
                sleep(a_while / 2);
                served.restart();
            }
            Self::RestartServer => rig.server.restart(),
            Self::FullDisk | Self::KillServerOnFullDisk => {
                for _ in 0..20 {
                    rig.disk.fill();
                    sleep(a_while / 20);
                }
                if matches!(self, Self::KillServerOnFullDisk) {
                    rig.server.kill();
                    rig.disk.fill();
                    rig.server.restart();
                    sleep(a_while / 2);
                }
                rig.disk.free();
            }
            Self::Crash(engine) => {
                host(engine).crash_edges.fetch_add(1, SeqCst);
                host(engine).source.crash_and_restart();
                host(engine).crash_edges.fetch_add(1, SeqCst);
            }
            Self::Cut(engine) => network(engine).cut(),
            Self::Silence(engine) => {
                network(engine).stall();
                // At times past the `answer_timeout`.
                sleep(a_while * 4);
                network(engine).cut();
            }
            Self::CutLink => rig.link.cut(),
            Self::KafkaErrors => {
                let errors = [
                    KafkaFault::RD_KAFKA_RESP_ERR__TRANSPORT,
                    KafkaFault::RD_KAFKA_RESP_ERR_NOT_LEADER_FOR_PARTITION,
                    KafkaFault::RD_KAFKA_RESP_ERR_NOT_ENOUGH_REPLICAS,
                ];
                outlets.kafka.mock.as_ref().unwrap().request_errors(KafkaRequest::Produce, &errors);
            }
            Self::KillNats => {
                outlets.nats.kill();
                sleep(a_while);
                outlets.nats.restart("");
            }
            Self::WebhookDown => {
                outlets.webhook.go_down();
                sleep(a_while);
                outlets.webhook.come_up();
            }
            Self::Snapshot(engine) => {
                // Not of the transfers, where it would mend a loss. A source that is down refuses it.
                let stream = format!("{}_copy", host(engine).name);
                rig.server.command(["stream", "snapshot", &stream, "--tables", "accounts"]).run();
            }
        }
    }
}
