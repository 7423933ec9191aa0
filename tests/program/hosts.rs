//! Hosts on loopback, joined by cables that a test can watch, damage and cut.

use std::io::{Read, Write};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, AtomicU8, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use crate::prelude::*;

pub const WITH_SECRET: &str = "export SWATHFLOW_SECRET=known-to-the-hosts-of-this-test";

/// Relays all connections between two hosts.
#[derive(Default)]
pub struct Cable {
    /// While it is set nothing arrives, not even a connection's end.
    pub cut: AtomicBool,
    /// Flips a bit in the next large message.
    pub damaged: AtomicBool,
    /// The first megabytes that it has carried.
    pub carried: Mutex<Vec<u8>>,
    removed: AtomicBool,
}

impl Cable {
    fn carry(&self, mut from: TcpStream, mut to: TcpStream) {
        let mut buffer = vec![0; 1 << 16];
        loop {
            let count = from.read(&mut buffer).unwrap_or(0);
            while self.cut.load(SeqCst) && !self.removed.load(SeqCst) {
                std::thread::sleep(Duration::from_millis(10));
            }
            let mut carried = self.carried.lock().unwrap();
            if carried.len() < 8 << 20 {
                carried.extend(&buffer[..count]);
            }
            drop(carried);
            if count > 10_000 && self.damaged.swap(false, SeqCst) {
                buffer[count / 2] ^= 1;
            }
            if count == 0 || to.write_all(&buffer[..count]).is_err() {
                return drop(to.shutdown(Shutdown::Write));
            }
        }
    }

    fn relay(self: Arc<Self>, listener: TcpListener, host: SocketAddr) {
        for near in listener.incoming().take_while(|_| !self.removed.load(SeqCst)).flatten() {
            let Ok(far) = TcpStream::connect(host) else { continue };
            for (from, to) in [(&near, &far), (&far, &near)] {
                let cable = Arc::clone(&self);
                let from = from.try_clone().unwrap();
                let to = to.try_clone().unwrap();
                to.set_nodelay(true).unwrap();
                std::thread::spawn(move || cable.carry(from, to));
            }
        }
    }
}

pub struct Hosts<'a> {
    folder: &'a Folder,
    count: usize,
    /// By the two hosts, the lower first.
    cables: BTreeMap<[usize; 2], (Arc<Cable>, SocketAddr)>,
}

impl<'a> Hosts<'a> {
    /// Writes a host file for each, in which the others are behind their cables.
    pub fn new(folder: &'a Folder, count: usize) -> Self {
        // On an address of their own, nobody takes a port while its host is down.
        static NEXT: AtomicU8 = AtomicU8::new(0);
        let ip = [127, 1 + (std::process::id() % 250) as u8, NEXT.fetch_add(1, SeqCst), 1];
        let listen = || {
            let listener = TcpListener::bind(SocketAddr::from((ip, 0))).unwrap();
            (listener.local_addr().unwrap(), listener)
        };
        let (own, mut cables) = (Vec::from_iter((0..count).map(|_| listen())), BTreeMap::new());
        for caller in 0..count {
            let mut addresses = Vec::from_iter(own.iter().map(|(address, _)| *address));
            for (callee, address) in addresses[..caller].iter_mut().enumerate() {
                let (cable, (near, listener)) = (Arc::<Cable>::default(), listen());
                cables.insert([callee, caller], (Arc::clone(&cable), near));
                let host = std::mem::replace(address, near);
                std::thread::spawn(move || cable.relay(listener, host));
            }
            let lines = addresses.iter().map(|address| format!("{address}\n"));
            folder.put(&format!("hosts{caller}"), String::from_iter(lines));
        }
        Self { folder, count, cables }
    }

    pub fn cable(&self, one: usize, other: usize) -> &Cable {
        &self.cables[&[one.min(other), one.max(other)]].0
    }

    /// Starts `line` on every host, after `setup`.
    pub fn start(&self, setup: &str, line: &str) -> Vec<Child> {
        let on = |host| format!("{line} -n {} -p {host} -h hosts{host}", self.count);
        (0..self.count).map(|host| self.folder.start_after(setup, &on(host))).collect()
    }
}

impl Drop for Hosts<'_> {
    fn drop(&mut self) {
        for (cable, address) in self.cables.values() {
            cable.removed.store(true, SeqCst);
            drop(TcpStream::connect(address));
        }
    }
}
