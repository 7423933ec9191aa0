//! Hosts on loopback, joined by cables that a test can watch, damage and cut.

use std::io::{Read, Write};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, AtomicU8, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use crate::prelude::*;

pub const WITH_SECRET: &str = "export SWATHFLOW_SECRET=known-to-the-hosts-of-this-test";

pub fn children_of(parent: &Child) -> Vec<u32> {
    let list = fs::read_to_string(format!("/proc/{0}/task/{0}/children", parent.id())).unwrap();
    list.split_whitespace().map(|id| id.parse().unwrap()).collect()
}

/// Stops or continues a whole host: its `command`, and any process that this supervises.
pub fn signal_host(command: &Child, number: i32) {
    let continues = number == libc::SIGCONT;
    // While the supervisor is stopped, its children keep their ids.
    (!continues).then(|| signal(command.id(), number));
    children_of(command).into_iter().for_each(|child| signal(child, number));
    continues.then(|| signal(command.id(), number));
}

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
            if count > 2000 && self.damaged.swap(false, SeqCst) {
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
    cables: BTreeMap<[usize; 2], Arc<Cable>>,
    relays: Vec<SocketAddr>,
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
        let own = Vec::from_iter((0..count).map(|_| listen()));
        let mut cables = BTreeMap::new();
        let mut relays = Vec::new();
        for caller in 0..count {
            let mut addresses = Vec::from_iter(own.iter().map(|(address, _)| *address));
            for (callee, address) in addresses.iter_mut().enumerate().filter(|it| it.0 != caller) {
                let ends = [callee.min(caller), callee.max(caller)];
                let cable: Arc<Cable> = Arc::clone(cables.entry(ends).or_default());
                let (near, listener) = listen();
                relays.push(near);
                let host = std::mem::replace(address, near);
                std::thread::spawn(move || cable.relay(listener, host));
            }
            let lines = addresses.iter().map(|address| format!("{address}\n"));
            folder.put(&format!("hosts{caller}"), String::from_iter(lines));
        }
        Self { folder, count, cables, relays }
    }

    pub fn cable(&self, one: usize, other: usize) -> &Cable {
        &self.cables[&[one.min(other), one.max(other)]]
    }

    /// Cuts all cables between the hosts of one `side` and the rest.
    pub fn cut_off(&self, side: &[usize]) {
        let crosses = |[one, other]: [usize; 2]| side.contains(&one) != side.contains(&other);
        let cables = self.cables.iter().filter(|(ends, _)| crosses(**ends));
        cables.for_each(|(_, cable)| cable.cut.store(true, SeqCst));
    }

    /// Starts `line` on every host, after `setup`.
    pub fn start(&self, setup: &str, line: &str) -> Vec<Child> {
        let on = |host| format!("{line} -n {} -p {host} -h hosts{host}", self.count);
        (0..self.count).map(|host| self.folder.start_after(setup, &on(host))).collect()
    }
}

impl Drop for Hosts<'_> {
    fn drop(&mut self) {
        self.cables.values().for_each(|cable| cable.removed.store(true, SeqCst));
        self.relays.iter().for_each(|address| drop(TcpStream::connect(address)));
    }
}
