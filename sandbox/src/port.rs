//! Loopback ports that stay reserved while their server starts, stops and starts again.

use std::net::{Ipv4Addr, SocketAddr, TcpStream, UdpSocket};
use std::ops::Range;

use anyhow::{Context, Result};

/// Below the range from which the kernel picks, so no outgoing connection can take a reserved port.
const CANDIDATES: Range<u16> = 12_000..30_000;

/// A TCP port on 127.0.0.1 that no other sandbox, in this process or another, is given until this is dropped.
#[derive(Debug)]
pub struct Port {
    address: SocketAddr,
    /// The UDP port of the same number is the lock: the kernel keeps it exclusive, and frees it when we die.
    _claim: UdpSocket,
}

impl Port {
    /// Reserves a free port.
    pub fn reserve() -> Result<Self> {
        (0..1000).find_map(|_| Self::claim(fastrand::u16(CANDIDATES))).context("found no free port on 127.0.0.1")
    }

    fn claim(number: u16) -> Option<Self> {
        let address = SocketAddr::from((Ipv4Addr::LOCALHOST, number));
        let claim = UdpSocket::bind(address).ok()?;
        // A trial `listen` could outlive this call in a child that another thread is just starting.
        TcpStream::connect(address).is_err().then_some(Self { address, _claim: claim })
    }

    /// `127.0.0.1:PORT`.
    pub fn address(&self) -> SocketAddr {
        self.address
    }
}
