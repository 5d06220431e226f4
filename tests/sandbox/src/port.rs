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
        // Probes by connecting. A socket opened to try `listen` could be inherited by a child process that another
        // thread is just starting, and would keep the port busy.
        TcpStream::connect(address).is_err().then_some(Self { address, _claim: claim })
    }

    /// `127.0.0.1:PORT`.
    pub fn address(&self) -> SocketAddr {
        self.address
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reserved_port_can_be_listened_on_but_not_reserved_again() {
        let port = Port::reserve().unwrap();
        assert!(Port::claim(port.address().port()).is_none());
        std::net::TcpListener::bind(port.address()).unwrap();
    }

    #[test]
    fn a_port_on_which_somebody_listens_is_passed_over() {
        let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        assert!(Port::claim(listener.local_addr().unwrap().port()).is_none());
    }
}
