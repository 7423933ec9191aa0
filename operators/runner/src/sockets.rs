//! The addresses at which a process listens and dials.

use std::io;
use std::net::{IpAddr, Ipv4Addr, SocketAddr, TcpListener, TcpStream, ToSocketAddrs};
use std::time::Duration;

use swathflow_tiles::{Context, Error, Result};

use crate::config::SECRET_VARIABLE;

const CONNECT_TIME: Duration = Duration::from_secs(2);

/// Binds the address of `process`.
pub(crate) fn listen(
    process: usize,
    addresses: &[String],
    has_secret: bool,
) -> Result<TcpListener> {
    let address = &addresses[process];
    let failed = || format!("process {process} cannot listen on {address}");
    let mut candidates = Vec::from_iter(address.to_socket_addrs().context(failed)?);
    let everyone = addresses.iter().flat_map(|address| address.to_socket_addrs()).flatten();
    if is_hidden_from(address, &candidates, everyone) {
        candidates.iter_mut().for_each(|own| own.set_ip(Ipv4Addr::UNSPECIFIED.into()));
    }
    if !has_secret && !candidates.iter().all(|own| own.ip().is_loopback()) {
        return Err(Error::usage(format!(
            "other hosts can reach {address}: set {SECRET_VARIABLE} to the same long random text for every process"
        )));
    }
    TcpListener::bind(&candidates[..]).context(failed)
}

/// Tells whether other hosts could not reach `address`. Debian and Ubuntu resolve a host's own name to
/// 127.0.1.1.
fn is_hidden_from(
    address: &str,
    resolved: &[SocketAddr],
    mut everyone: impl Iterator<Item = SocketAddr>,
) -> bool {
    let host = address.rsplit_once(':').map_or(address, |(host, _)| host).trim_matches(['[', ']']);
    host != "localhost"
        && host.parse::<IpAddr>().is_err()
        && resolved.iter().all(|own| own.ip().is_loopback())
        && everyone.any(|other| !other.ip().is_loopback())
}

/// Connects to the first of the addresses of `host:port` that answers.
pub(crate) fn connect(address: &str) -> io::Result<TcpStream> {
    let dial = |address| TcpStream::connect_timeout(&address, CONNECT_TIME);
    let mut attempts = address.to_socket_addrs()?.map(dial);
    let first = attempts.next().unwrap_or(Err(io::ErrorKind::NotFound.into()));
    first.or_else(|cause| attempts.find(Result::is_ok).unwrap_or(Err(cause)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_host_name_that_resolves_to_loopback_among_other_hosts_is_hidden() {
        for (address, resolved, other, hidden) in [
            ("alpha:1", "127.0.1.1:1", "192.0.2.2:1", true),
            ("alpha:1", "192.0.2.1:1", "192.0.2.2:1", false),
            ("alpha:1", "127.0.1.1:1", "127.0.1.1:2", false),
            ("localhost:1", "127.0.0.1:1", "192.0.2.2:1", false),
            ("[::1]:1", "[::1]:1", "192.0.2.2:1", false),
        ] {
            let everyone = [resolved, other].map(|address| address.parse().unwrap());
            assert_eq!(is_hidden_from(address, &everyone[..1], everyone.into_iter()), hidden);
        }
    }
}
