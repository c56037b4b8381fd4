//! One machine, and what can befall it.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::atomic::{AtomicUsize, Ordering};

use rustix::process::{Pid, Signal, kill_process};

use crate::support::*;

pub struct Machine {
    /// Its /etc/machine-id.
    pub id: String,
    pub address: String,
    disk: PathBuf,
    kubelet_flags: Vec<String>,
    /// While it has power, with the name of its port on the bridge.
    running: Option<(Daemon, String)>,
}

fn ip(arguments: &str) {
    output_of(Command::new("ip").args(arguments.split(' ')));
}

impl Machine {
    pub fn boot(folder: &Path, number: usize, kubelet_flags: Vec<String>) -> Self {
        let (id, disk) = (format!("{number:032x}"), folder.join(format!("machine-{number}")));
        std::fs::create_dir(&disk).unwrap();
        std::fs::write(disk.join("machine-id"), format!("{id}\n")).unwrap();
        let mut machine = Self { id, address: format!("10.0.0.{number}"), disk, kubelet_flags, running: None };
        machine.power_on();
        machine
    }

    pub fn power_on(&mut self) {
        static BOOTS: AtomicUsize = AtomicUsize::new(0);
        let port = format!("port{}", BOOTS.fetch_add(1, Ordering::Relaxed));
        let system = std::env::var_os("PATH").unwrap();
        let path = [tool("containerd", ""), tool("kubernetes", "")].into_iter().chain(std::env::split_paths(&system));
        let mut command = Command::new("unshare");
        command.env_clear().env("PATH", std::env::join_paths(path).unwrap());
        command
            .args(["-numipf", "--mount-proc", "--kill-child"])
            .arg(project_path("benches/scale/kubelets/machine.sh"));
        command.arg(&self.disk).arg(&self.address).arg(tool("runc", "runc")).args(&self.kubelet_flags);
        let mut daemon = Daemon::start(&mut command, self.disk.join("console.log"));
        let network = |process: &str| std::fs::read_link(format!("/proc/{process}/ns/net")).ok();
        wait_for("the machine's network", 30, || {
            daemon.assert_running();
            (network(&daemon.pid().to_string()) != network("self")).then_some(())
        });
        ip(&format!("link add {port} master machines up type veth peer name eth0 netns {}", daemon.pid()));
        self.running = Some((daemon, port));
    }

    pub fn cut_power(&mut self) {
        self.running = None;
    }

    pub fn connect(&self, is_connected: bool) {
        ip(&format!("link set {} {}", self.running.as_ref().unwrap().1, if is_connected { "up" } else { "down" }));
    }

    pub fn freeze(&self, is_frozen: bool) {
        self.connect(!is_frozen);
        // Twice, for a child that was born meanwhile.
        (0..2).for_each(|_| self.signal(if is_frozen { Signal::STOP } else { Signal::CONT }, |_| true));
    }

    pub fn kill_kubelet(&self) {
        std::fs::write(self.disk.join("kubelet-is-down"), "").unwrap();
        self.signal(Signal::KILL, |name| name == "kubelet");
    }

    pub fn revive_kubelet(&self) {
        std::fs::remove_file(self.disk.join("kubelet-is-down")).unwrap();
    }

    pub fn console(&self) -> String {
        let log = std::fs::read_to_string(self.disk.join("console.log")).unwrap_or_default();
        let lines = Vec::from_iter(log.lines());
        lines[lines.len().saturating_sub(25)..].join("\n")
    }

    /// To those of this machine's processes that have a wanted name.
    fn signal(&self, signal: Signal, is_wanted: fn(&str) -> bool) {
        let read = |entry: std::fs::DirEntry| {
            let stat = std::fs::read_to_string(entry.path().join("stat")).ok()?;
            let ((pid, _), (name, rest)) = (stat.split_once(' ')?, stat.split_once('(')?.1.rsplit_once(") ")?);
            Some((pid.parse::<i32>().ok()?, (rest.split(' ').nth(1)?.parse::<i32>().ok()?, name.to_owned())))
        };
        let all = BTreeMap::from_iter(std::fs::read_dir("/proc").unwrap().flatten().filter_map(read));
        let first = self.running.as_ref().unwrap().0.pid() as i32;
        for (pid, (parent, name)) in &all {
            let mut ancestors = std::iter::successors(Some(*parent), |pid| Some(all.get(pid)?.0));
            if is_wanted(name) && ancestors.any(|ancestor| ancestor == first) {
                let _ = kill_process(Pid::from_raw(*pid).unwrap(), signal);
            }
        }
    }
}
