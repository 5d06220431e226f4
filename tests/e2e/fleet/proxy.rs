//! An HTTP proxy on loopback that tunnels to one address, and counts its tunnels.

use std::{
    io::{self, BufRead, BufReader, Write},
    net::{Shutdown, SocketAddr, TcpListener, TcpStream},
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
    thread,
};

pub struct Proxy {
    pub address: SocketAddr,
    tunnels: Arc<AtomicUsize>,
}

impl Proxy {
    /// It refuses any other target, and lasts as long as the test process.
    pub fn to(target: SocketAddr) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let proxy = Self { address: listener.local_addr().unwrap(), tunnels: Arc::default() };
        let tunnels = proxy.tunnels.clone();
        thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let tunnels = tunnels.clone();
                thread::spawn(move || tunnel(client, target, &tunnels));
            }
        });
        proxy
    }

    pub fn tunnels(&self) -> usize {
        self.tunnels.load(Ordering::Relaxed)
    }
}

fn tunnel(mut client: TcpStream, target: SocketAddr, tunnels: &AtomicUsize) -> io::Result<()> {
    let mut from_client = BufReader::new(client.try_clone()?);
    let head: Vec<_> = (&mut from_client).lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
    if !head.first().is_some_and(|line| line.starts_with(&format!("CONNECT {target} "))) {
        return client.write_all(b"HTTP/1.1 403 Forbidden\r\n\r\n");
    }
    let mut server = TcpStream::connect(target)?;
    tunnels.fetch_add(1, Ordering::Relaxed);
    client.write_all(b"HTTP/1.1 200 OK\r\n\r\n")?;
    let mut from_server = server.try_clone()?;
    thread::spawn(move || (io::copy(&mut from_server, &mut client), client.shutdown(Shutdown::Both)));
    io::copy(&mut from_client, &mut server).and(server.shutdown(Shutdown::Both))
}
