//! A TCP relay on loopback, which stands for a Service or for a proxy that misbehaves.

use std::io::{self, Read, Write};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::thread;

/// Passes each new connection to its backends in turn.
pub struct Relay {
    address: SocketAddr,
    state: Arc<Mutex<State>>,
}

#[derive(Default)]
struct State {
    backends: Vec<SocketAddr>,
    /// How many bytes a new connection passes to its client before it breaks.
    allowance: Option<u64>,
    links: Vec<Arc<Link>>,
    closed: bool,
}

struct Link {
    client: TcpStream,
    server: TcpStream,
    silent: AtomicBool,
}

impl Relay {
    pub fn start(backends: &[SocketAddr]) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let relay = Self { address: listener.local_addr().unwrap(), state: Arc::default() };
        relay.route(backends);
        let state = relay.state.clone();
        thread::spawn(move || {
            for (turn, client) in listener.incoming().flatten().enumerate() {
                let mut state = state.lock().unwrap();
                if state.closed {
                    break;
                }
                state.connect(client, turn);
            }
        });
        relay
    }

    /// `https://ADDRESS` and then `path`.
    pub fn url(&self, path: &str) -> String {
        format!("https://{}{path}", self.address)
    }

    /// Sets where new connections go. Open ones stay where they are, as with a Service.
    pub fn route(&self, backends: &[SocketAddr]) {
        self.state.lock().unwrap().backends = backends.to_vec();
    }

    /// Breaks each new connection once it has passed this many bytes to its client.
    pub fn break_after(&self, bytes: Option<u64>) {
        self.state.lock().unwrap().allowance = bytes;
    }

    /// The open connections pass nothing more, not even their end, as when a load balancer forgets them.
    pub fn go_silent(&self) {
        self.state.lock().unwrap().links.iter().for_each(|link| link.silent.store(true, SeqCst));
    }

    /// Closes the open connections.
    pub fn sever(&self) {
        self.state.lock().unwrap().links.drain(..).for_each(|link| link.close());
    }
}

impl Drop for Relay {
    fn drop(&mut self) {
        self.state.lock().unwrap().closed = true;
        self.sever();
        // Wakes the accepting thread.
        let _ = TcpStream::connect(self.address);
    }
}

impl State {
    fn connect(&mut self, client: TcpStream, turn: usize) {
        let backend = turn.checked_rem(self.backends.len()).map(|index| self.backends[index]);
        let Some(server) = backend.and_then(|backend| TcpStream::connect(backend).ok()) else { return };
        let link = Arc::new(Link { client, server, silent: AtomicBool::new(false) });
        let (up, down, allowance) = (link.clone(), link.clone(), self.allowance.unwrap_or(u64::MAX));
        thread::spawn(move || up.pump(&up.client, &up.server));
        thread::spawn(move || down.pump((&down.server).take(allowance), &down.client));
        self.links.retain(|link| Arc::strong_count(link) > 1 || link.silent.load(SeqCst));
        self.links.push(link);
    }
}

impl Link {
    fn pump(&self, from: impl Read, to: &TcpStream) {
        // However the copy ends, the link is over.
        let _ = self.copy(from, to);
        if !self.silent.load(SeqCst) {
            self.close();
        }
    }

    fn copy(&self, mut from: impl Read, mut to: &TcpStream) -> io::Result<()> {
        to.set_nodelay(true)?;
        let mut buffer = [0; 16 << 10];
        loop {
            match from.read(&mut buffer)? {
                0 => return Ok(()),
                _ if self.silent.load(SeqCst) => {}
                count => to.write_all(&buffer[..count])?,
            }
        }
    }

    fn close(&self) {
        let _ = (self.client.shutdown(Shutdown::Both), self.server.shutdown(Shutdown::Both));
    }
}
