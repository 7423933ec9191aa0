//! Three hosts in network namespaces, each with a disk of its own.

use std::net::TcpListener;
use std::os::fd::AsRawFd;

use super::relay::{Fate, relay};
use super::seaweed::Store;
use crate::prelude::*;

const HOSTS: [usize; 3] = [0, 1, 2];
/// These addresses exist only within the namespaces.
const SWITCH: &str = "10.0.0.100";

/// A switch and its hosts, known by the prefix of their namespaces' names.
struct Network(String);

impl Network {
    fn new() -> Option<Self> {
        let network = Self(format!("swathflow{}", std::process::id()));
        if !network.shell("ip netns add $net-switch") {
            skip("network namespaces need root, and iproute2");
            return None;
        }
        assert!(network.shell(&format!(
            "ip -n $net-switch link add bridge0 up type bridge
            ip -n $net-switch address add {SWITCH}/24 dev bridge0
            for host in 0 1 2; do
                ip netns add $net-$host
                ip -n $net-switch link add port$host type veth peer name eth0 netns $net-$host
                ip -n $net-switch link set port$host master bridge0 up
                ip -n $net-$host address add 10.0.0.1$host/24 dev eth0
                ip -n $net-$host link set eth0 up
                ip -n $net-$host link set lo up
            done"
        )));
        Some(network)
    }

    fn shell(&self, script: &str) -> bool {
        Command::new("sh").args(["-ec", script]).env("net", &self.0).status().unwrap().success()
    }

    /// Limits each host's link to 1 Gbit/s, both ways.
    fn shape(&self) {
        assert!(self.shell(
            "limit='root tbf rate 1gbit burst 256kb latency 20ms'
            for host in 0 1 2; do
                tc -n $net-$host qdisc add dev eth0 $limit
                tc -n $net-switch qdisc add dev port$host $limit
            done"
        ));
    }

    /// A socket stays in the namespace of the thread that made it.
    fn listen_at_switch(&self) -> TcpListener {
        let namespace = fs::File::open(format!("/run/netns/{}-switch", self.0)).unwrap();
        let listen = move || {
            // SAFETY: the descriptor is open, and only this thread moves.
            assert_eq!(unsafe { libc::setns(namespace.as_raw_fd(), libc::CLONE_NEWNET) }, 0);
            TcpListener::bind((SWITCH, 0)).unwrap()
        };
        std::thread::spawn(listen).join().unwrap()
    }

    /// Runs `line` on every host, in an empty folder that no other sees.
    fn run(&self, store: &Store, port: u16, line: &str) {
        let hosts = String::from_iter(HOSTS.map(|host| format!("10.0.0.1{host}:2101\n")));
        let parts = HOSTS.map(|host| {
            let script = format!(
                r#"mount -t tmpfs own "$1" && cd "$1" && echo '{hosts}' >hosts && exec "$0" {} -w 1 -n 3 -p {host} -h hosts"#,
                store.line(line)
            );
            let mut command = Command::new("ip");
            command.args(["netns", "exec", &format!("{}-{host}", self.0), "sh", "-c", &script]);
            command.arg(env!("CARGO_BIN_EXE_swathflow")).arg(store.folder.at(""));
            command.env("SWATHFLOW_SECRET", "the secret of these three test hosts");
            command.stdout(Stdio::piped()).stderr(Stdio::piped());
            store.confine(command, &format!("{SWITCH}:{port}")).spawn().unwrap()
        });
        parts.into_iter().for_each(|part| drop(succeeded(part)));
    }
}

impl Drop for Network {
    fn drop(&mut self) {
        self.shell(
            "for name in switch 0 1 2; do ip netns delete $net-$name 2>/dev/null || true; done",
        );
    }
}

#[test]
fn three_hosts_with_no_common_folder_give_the_bits_of_one_process_also_at_one_gigabit() {
    let Some(store) = Store::new() else { return };
    let Some(network) = Network::new() else { return };
    let port = relay(network.listen_at_switch(), store.port, |_| Fate::Served);
    for line in [
        "simulate stack -o @/stack --size 300x400 --dates 8",
        "simulate scene -o @/scene.tif --size 900x1100",
    ] {
        store.folder.run(&line.replace('@', "."));
        store.run(line);
    }
    let lines = [
        "displacement @/stack -o OUT/motion",
        "segment @/scene.tif -o OUT/labels.tif --tile 200 --min-size 300 --mean OUT/mean.tif --table OUT/table.csv",
    ];
    for line in lines {
        store.folder.run(&format!("{} -w 1", line.replace('@', ".").replace("OUT", "alone")));
    }
    let check = |output: &str| {
        lines.iter().for_each(|line| {
            network.run(&store, port, &line.replace("OUT", &format!("@/{output}")))
        });
        store.assert_same(output, "alone");
    };
    check("free");
    network.shape();
    check("shaped");
}
