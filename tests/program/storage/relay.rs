//! An HTTP relay in front of the tests' own object store, which fails the requests that it is told to.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::Arc;

/// The relay's treatment of one request.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fate {
    Served,
    /// It gets this status and S3 error code.
    Refused(u16, &'static str),
    /// It gets no answer.
    Dropped,
    /// It is carried out, and the last half of the answer is lost.
    Cut,
}

impl Fate {
    pub const BUSY: Self = Self::Refused(503, "SlowDown");

    /// Draws the fate of the request with this `number`, when three in sixteen fail.
    pub fn drawn(number: usize) -> Self {
        let draw = blake3::hash(&number.to_le_bytes()).as_bytes()[0] % 16;
        [Self::BUSY, Self::Dropped, Self::Cut].get(draw as usize).copied().unwrap_or(Self::Served)
    }
}

/// Serves each connection's first request by `answer(head, rest)` until the tests end. Returns the port.
pub fn serve(
    listener: TcpListener,
    answer: impl Fn(&str, BufReader<TcpStream>) -> io::Result<()> + Send + Sync + 'static,
) -> u16 {
    let (port, answer) = (listener.local_addr().unwrap().port(), Arc::new(answer));
    std::thread::spawn(move || {
        for client in listener.incoming().flatten() {
            let answer = Arc::clone(&answer);
            std::thread::spawn(move || {
                let (mut client, mut head) = (BufReader::new(client), String::new());
                while client.read_line(&mut head)? > 2 {}
                answer(head.trim_end(), client)
            });
        }
    });
    port
}

pub fn reply(client: &mut TcpStream, status: &str, body: &[u8]) -> io::Result<()> {
    let head =
        format!("HTTP/1.1 {status}\r\nConnection: close\r\nContent-Length: {}\r\n\r\n", body.len());
    client.write_all(&[head.as_bytes(), body].concat())
}

/// Relays to the object store at the loopback port `store`. `fate` sees each request's head.
pub fn relay(
    listener: TcpListener,
    store: u16,
    fate: impl Fn(&str) -> Fate + Send + Sync + 'static,
) -> u16 {
    serve(listener, move |head, mut request| {
        let (fate, mut client) = (fate(head), request.get_ref().try_clone()?);
        match fate {
            Fate::Refused(status, code) => {
                let body = format!("<Error><Code>{code}</Code></Error>");
                return reply(&mut client, &format!("{status} Refused"), body.as_bytes());
            }
            Fate::Dropped => return Ok(()),
            Fate::Served | Fate::Cut => {}
        }
        let mut store = TcpStream::connect(("127.0.0.1", store))?;
        store.write_all(format!("{head}\r\nConnection: close\r\n\r\n").as_bytes())?;
        let mut to_store = store.try_clone()?;
        std::thread::spawn(move || io::copy(&mut request, &mut to_store));
        if fate == Fate::Cut {
            let mut answer = Vec::new();
            store.read_to_end(&mut answer)?;
            client.write_all(&answer[..answer.len() / 2])?;
        } else {
            io::copy(&mut store, &mut client)?;
        }
        client.shutdown(Shutdown::Both)
    })
}
