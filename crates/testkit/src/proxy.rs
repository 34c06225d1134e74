//! A loopback TCP proxy that stands for a network that fails.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::Duration;

pub struct Proxy {
    port: u16,
    shared: Arc<Shared>,
}

#[derive(Default)]
struct Shared {
    links: Mutex<Vec<Arc<Link>>>,
    is_closed: AtomicBool,
    is_down: AtomicBool,
    conditions: Arc<Conditions>,
}

#[derive(Default)]
struct Conditions {
    delay_micros: AtomicU64,
    /// Zero is never.
    cut_after_bytes: AtomicU64,
    bytes: AtomicU64,
    writes: AtomicU64,
}

struct Link {
    client: TcpStream,
    server: TcpStream,
    is_stalled: AtomicBool,
    bytes: AtomicU64,
    conditions: Arc<Conditions>,
}

impl Proxy {
    /// Forwards to a port on 127.0.0.1.
    pub fn to(server_port: u16) -> Self {
        let listener = TcpListener::bind(("127.0.0.1", 0)).unwrap();
        let proxy = Self { port: listener.local_addr().unwrap().port(), shared: Arc::default() };
        let shared = Arc::clone(&proxy.shared);
        thread::spawn(move || {
            for client in
                listener.incoming().flatten().take_while(|_| !shared.is_closed.load(Ordering::SeqCst))
            {
                if let Ok(server) = TcpStream::connect(("127.0.0.1", server_port)) {
                    let mut links = shared.links.lock().unwrap();
                    links.push(Link::open(client, server, &shared));
                }
            }
        });
        proxy
    }

    pub fn port(&self) -> u16 {
        self.port
    }

    /// Closes the present connections, so that both ends know. New ones work.
    pub fn cut(&self) {
        self.shared.links.lock().unwrap().drain(..).for_each(|link| link.close());
    }

    /// From now on, closes each connection once it has carried so much.
    pub fn cut_each_after(&self, bytes: u64) {
        self.shared.conditions.cut_after_bytes.store(bytes, Ordering::SeqCst);
    }

    /// From now on, holds back all that is sent.
    pub fn delay(&self, time: Duration) {
        self.shared.conditions.delay_micros.store(time.as_micros() as u64, Ordering::SeqCst);
    }

    /// Both ways, without the headers of TCP and IP.
    pub fn bytes(&self) -> u64 {
        self.shared.conditions.bytes.load(Ordering::SeqCst)
    }

    /// How many lots those bytes came in.
    pub fn writes(&self) -> u64 {
        self.shared.conditions.writes.load(Ordering::SeqCst)
    }

    /// How many have been made since the last [`Self::cut`], open or not.
    pub fn connections(&self) -> usize {
        self.shared.links.lock().unwrap().len()
    }

    /// While it is down, new connections are stalled too. Bringing it back closes them all.
    pub fn set_down(&self, is_down: bool) {
        self.shared.is_down.store(is_down, Ordering::SeqCst);
        if is_down { self.stall() } else { self.cut() }
    }

    /// Makes the present connections lose all that is sent, and tells neither end. New ones work.
    pub fn stall(&self) {
        self.shared
            .links
            .lock()
            .unwrap()
            .iter()
            .for_each(|link| link.is_stalled.store(true, Ordering::SeqCst));
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.shared.is_closed.store(true, Ordering::SeqCst);
        // Wakes the thread that waits for a connection.
        let _ = TcpStream::connect(("127.0.0.1", self.port));
        self.cut();
    }
}

impl Link {
    fn open(client: TcpStream, server: TcpStream, shared: &Shared) -> Arc<Self> {
        let _ = (client.set_nodelay(true), server.set_nodelay(true));
        let link = Arc::new(Self {
            client,
            server,
            is_stalled: AtomicBool::new(shared.is_down.load(Ordering::SeqCst)),
            bytes: AtomicU64::new(0),
            conditions: shared.conditions.clone(),
        });
        let (up, down) = (Arc::clone(&link), Arc::clone(&link));
        thread::spawn(move || up.forward(&up.client, &up.server));
        thread::spawn(move || down.forward(&down.server, &down.client));
        link
    }

    fn forward(&self, mut from: &TcpStream, mut to: &TcpStream) {
        let mut buffer = vec![0; 64 << 10];
        while let Ok(length @ 1..) = from.read(&mut buffer) {
            let Conditions { delay_micros, cut_after_bytes, bytes, writes } = &*self.conditions;
            thread::sleep(Duration::from_micros(delay_micros.load(Ordering::SeqCst)));
            bytes.fetch_add(length as u64, Ordering::SeqCst);
            writes.fetch_add(1, Ordering::SeqCst);
            if (1..=self.bytes.fetch_add(length as u64, Ordering::SeqCst))
                .contains(&cut_after_bytes.load(Ordering::SeqCst))
            {
                break;
            }
            if !self.is_stalled.load(Ordering::SeqCst) && to.write_all(&buffer[..length]).is_err() {
                break;
            }
        }
        if !self.is_stalled.load(Ordering::SeqCst) {
            self.close();
        }
    }

    fn close(&self) {
        let _ = (self.client.shutdown(Shutdown::Both), self.server.shutdown(Shutdown::Both));
    }
}
