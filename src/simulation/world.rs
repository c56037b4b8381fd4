//! The truth in a simulation: machines, their kubelets, the controllers, and what EC2 shows.

use std::collections::BTreeMap;
use std::net::Ipv4Addr;

use jiff::{SignedDuration, Timestamp};
use tokio::time::Instant;

use crate::fixtures::{self, NOW, instance, region};
use crate::model::{Clues, Evidence, Identity, Instance, Lease, Node, Placement, Readiness, Taint};

const HEARTBEAT: i64 = 10;
const MONITOR_GRACE: i64 = 50;
const DETACH_TIME: i64 = 8;

pub fn seconds(count: i64) -> SignedDuration {
    SignedDuration::from_secs(count)
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum State {
    Running,
    Stopped,
    /// EC2 goes on saying "running" until `shown`, and says nothing from `forgotten`.
    Terminated {
        shown: Timestamp,
        forgotten: Timestamp,
    },
}

#[derive(Clone, Debug)]
pub struct Machine {
    /// Its address, and so its Node's name.
    pub slot: u32,
    pub state: State,
    pub other_account: bool,
    pub listed_from: Timestamp,
    pub partitioned: bool,
    /// When its kubelet was last heard again after a silence.
    pub back_since: Timestamp,
    /// Its kubelet heartbeats, but reports Ready=False.
    pub unhealthy: bool,
    pub clock_skew: i64,
}

pub struct Record {
    pub node: Node,
    pub provider_id: String,
    pub annotations: BTreeMap<String, String>,
    /// The machine whose kubelet runs this Node, or last did.
    pub machine: usize,
    pub lease: Lease,
    pub heard: Timestamp,
    pub marked_at: Timestamp,
}

pub struct World {
    pub machines: Vec<Machine>,
    pub nodes: BTreeMap<u32, Record>,
    pub failure_rate: f64,
    pub kill_rate: f64,
    pub slow_rate: f64,
    pub violations: Vec<String>,
    /// How often each kind of thing happened.
    pub tally: BTreeMap<&'static str, usize>,
    pub story: Vec<(Timestamp, String)>,
    started: Instant,
    version: u64,
}

impl Machine {
    pub fn new(slot: u32) -> Self {
        let long_ago = fixtures::ago(86_400);
        Self {
            slot,
            state: State::Running,
            other_account: false,
            listed_from: long_ago,
            partitioned: false,
            back_since: long_ago,
            unhealthy: false,
            clock_skew: 0,
        }
    }

    pub fn is_live(&self) -> bool {
        matches!(self.state, State::Running | State::Stopped)
    }

    pub fn heartbeats(&self) -> bool {
        self.state == State::Running && !self.partitioned
    }

    /// What its kubelet reports.
    fn readiness(&self) -> Readiness {
        if self.unhealthy { Readiness::False } else { Readiness::True }
    }

    pub fn address(&self) -> Ipv4Addr {
        Ipv4Addr::from_bits(0x0a00_0000 + self.slot)
    }

    pub fn evidence(&self, now: Timestamp) -> Evidence {
        match self.state {
            _ if self.other_account || now < self.listed_from => Evidence::Absent,
            State::Terminated { forgotten, .. } if now >= forgotten => Evidence::Absent,
            State::Terminated { shown, .. } if now >= shown => Evidence::Terminated,
            State::Stopped => Evidence::Alive("stopped".into()),
            _ => Evidence::Alive("running".into()),
        }
    }
}

impl World {
    pub fn new() -> Self {
        let (machines, nodes, violations, tally, story) = Default::default();
        Self {
            machines,
            nodes,
            failure_rate: 0.0,
            kill_rate: 0.0,
            slow_rate: 0.0,
            violations,
            tally,
            story,
            started: Instant::now(),
            version: 0,
        }
    }

    pub fn now(&self) -> Timestamp {
        NOW + self.started.elapsed()
    }

    pub fn count(&mut self, what: &'static str) {
        *self.tally.entry(what).or_default() += 1;
    }

    pub fn tell(&mut self, what: &'static str, slot: u32) {
        self.count(what);
        self.story.push((self.now(), format!("{what} node-{slot}")));
    }

    /// The new kubelet registers a Node, or takes over the one that has its name, providerID included.
    pub fn launch(&mut self, machine: Machine, stock: bool, shape: impl FnOnce(&mut Node)) {
        let (index, slot, now) = (self.machines.len(), machine.slot, self.now());
        self.tell(if self.nodes.contains_key(&slot) { "take over" } else { "join" }, slot);
        let record = self.nodes.entry(slot).or_insert_with(|| {
            let mut node = Node {
                uid: format!("uid-{index}"),
                created: now,
                addresses: vec![machine.address()],
                ..fixtures::node(slot)
            };
            shape(&mut node);
            let provider_id = if stock { String::new() } else { Placement::format(&instance(index as u32)) };
            Record {
                node,
                provider_id,
                annotations: BTreeMap::new(),
                machine: index,
                lease: Lease::Missing,
                heard: now,
                marked_at: now,
            }
        });
        (record.machine, record.heard, record.lease) = (index, now, Lease::Renewed(now + seconds(machine.clock_skew)));
        record.node.system_uuid = format!("machine-{index}");
        (record.node.ready, record.node.since) = (machine.readiness(), now);
        self.machines.push(machine);
        self.touch(slot);
    }

    /// After any write: a new resourceVersion, and the identity that the annotations now give.
    pub fn touch(&mut self, slot: u32) {
        self.version += 1;
        let Record { node, provider_id, annotations, .. } = self.nodes.get_mut(&slot).unwrap();
        node.resource_version = self.version.to_string();
        let clues =
            Clues { name: &node.name, provider_id, annotations, system_uuid: &node.system_uuid, region_label: None };
        node.identity = Identity::of(&clues, true, Some(&region("us-east-1")));
    }

    /// Lets the kubelets and the controllers catch up with the clock.
    pub fn advance(&mut self) {
        let (now, mut changed) = (self.now(), Vec::new());
        for (slot, Record { node, machine, lease, heard, .. }) in &mut self.nodes {
            let (machine, silence) = (&self.machines[*machine], now.as_second() - heard.as_second());
            let before = (node.ready, node.volumes_attached);
            if machine.heartbeats() && silence >= HEARTBEAT {
                *heard += seconds(silence / HEARTBEAT * HEARTBEAT);
                *lease = Lease::Renewed(*heard + seconds(machine.clock_skew));
                if node.ready == Readiness::Unknown {
                    (node.ready, node.since) = (machine.readiness(), now);
                }
            } else if !machine.heartbeats() && silence > MONITOR_GRACE && node.ready != Readiness::Unknown {
                (node.ready, node.since) = (Readiness::Unknown, *heard + seconds(MONITOR_GRACE));
            }
            if node.release_taint().and_then(Taint::added).is_some_and(|added| now >= added + seconds(DETACH_TIME)) {
                node.volumes_attached = 0;
            }
            if before != (node.ready, node.volumes_attached) {
                changed.push(*slot);
            }
        }
        changed.into_iter().for_each(|slot| self.touch(slot));
    }

    pub fn machine_of(&self, instance: &Instance) -> usize {
        usize::from_str_radix(&instance.id.as_str()[2..], 16).unwrap()
    }

    pub fn evidence(&self, instance: &Instance) -> Evidence {
        self.machines[self.machine_of(instance)].evidence(self.now())
    }

    /// The instance that the Node names is not its machine, or our credentials cannot see it.
    pub fn is_disowned(&self, record: &Record) -> bool {
        record.node.instance().is_some_and(|named| {
            self.machine_of(named) != record.machine || self.machines[record.machine].other_account
        })
    }
}
