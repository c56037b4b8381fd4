//! The truth in a simulation: machines, their Nodes, and what the kubelets and controllers do to them.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use tokio::time::Instant;

use super::machine::{CLUSTER_VPC, Machine, Name, Shown, seconds};
use super::workload::LocalVolume;
use crate::fixtures::{self, NOW};
use crate::model::{Identity, InstanceId, Lease, Node, Object, Pin, Placement, Readiness, Taint, keys};

const HEARTBEAT: i64 = 10;
pub const MONITOR_GRACE: i64 = 50;
pub const DETACH_TIME: i64 = 8;

/// How a kubelet tells which instance it runs on.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Naming {
    ProviderId,
    Zoneless,
    /// Not at all: the Node has to be adopted.
    Stock,
    /// Its providerID was copied from this other machine.
    Wrong(usize),
    /// Its providerID lost its last digits, and so is like that of this machine, which EC2 never listed.
    CutShort(usize),
}

pub struct Record {
    /// Without its identity, which is the product's to work out.
    pub node: Node,
    pub provider_id: String,
    pub labels: BTreeMap<String, String>,
    pub annotations: BTreeMap<String, String>,
    pub host_names: Vec<String>,
    /// The machine whose kubelet runs this Node, or last did.
    pub machine: usize,
    /// The machine that its providerID stands for.
    pub provider: Option<usize>,
    /// The machine whose id is its name.
    pub namesake: Option<usize>,
    pub adoption: Option<Adoption>,
    pub lease: Lease,
    pub heard: Timestamp,
    /// Since when a taint has been evicting its pods.
    pub evicting_since: Option<Timestamp>,
    /// A pod tolerates every taint, so only the Node's delete frees its volume.
    pub volumes_stick: bool,
    pub marked_at: Timestamp,
    pub changed_at: Timestamp,
    pub pods: Vec<Object>,
    /// When it got the last of its labels.
    pub labelled_at: Timestamp,
}

#[derive(Clone, Copy)]
pub struct Adoption {
    pub instance: usize,
    /// The machine whose systemUUID was recorded with it.
    pub on: usize,
}

pub struct World {
    pub machines: Vec<Machine>,
    pub nodes: BTreeMap<String, Record>,
    pub volumes: Vec<LocalVolume>,
    /// The identities of the Events that can be made only once.
    pub events: BTreeSet<String>,
    /// `Timestamp::MAX` while the controller manager is down.
    pub controllers_since: Timestamp,
    pub failure_rate: f64,
    pub kill_rate: f64,
    pub slow_rate: f64,
    pub ec2_latency: std::time::Duration,
    pub ec2_is_down: bool,
    /// When a Node whose volumes stick was last released.
    pub last_stuck_release: Timestamp,
    pub violations: Vec<String>,
    /// How often each kind of thing happened.
    pub tally: BTreeMap<&'static str, usize>,
    pub story: Vec<(Timestamp, String)>,
    started: Instant,
    version: u64,
}

/// `None` for an id that was cut short.
pub fn index_of(id: &InstanceId) -> Option<usize> {
    usize::from_str_radix(&id.as_str()[2..], 16).ok().filter(|_| id.as_str().len() == 19)
}

impl Record {
    /// The machine that a Node in our scope says it is.
    pub fn named(&self) -> Option<usize> {
        let adopted = self.adoption.map_or(self.namesake, |it| (it.on == self.machine).then_some(it.instance));
        self.provider.or(adopted).filter(|_| self.node.in_scope)
    }

    pub fn has_label(&self, Pin { key, value }: &Pin) -> bool {
        self.labels.get(key) == Some(value)
    }

    pub fn is_what_it_names(&self) -> bool {
        self.named() == Some(self.machine)
    }
}

impl World {
    pub fn new() -> Self {
        let (machines, nodes, violations, tally, story) = Default::default();
        Self {
            machines,
            nodes,
            volumes: Vec::new(),
            events: BTreeSet::new(),
            controllers_since: Timestamp::MIN,
            failure_rate: 0.0,
            kill_rate: 0.0,
            slow_rate: 0.0,
            ec2_latency: std::time::Duration::ZERO,
            ec2_is_down: false,
            last_stuck_release: Timestamp::MIN,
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

    pub fn tell(&mut self, what: &'static str, whom: &str) {
        self.count(what);
        self.story.push((self.now(), format!("{what} {whom}")));
    }

    /// A machine with no kubelet. Returns its index.
    pub fn add(&mut self, machine: Machine) -> usize {
        self.machines.push(Machine { index: self.machines.len(), ..machine });
        self.machines.len() - 1
    }

    /// The new kubelet registers a Node, or takes over the one that has its name, providerID included.
    pub fn launch(&mut self, machine: Machine, naming: Naming, shape: impl FnOnce(&mut Record)) -> String {
        let (index, now) = (self.add(machine), self.now());
        let machine = self.machines[index].clone();
        let (name, id) = (machine.node_name(), machine.instance().id);
        let what = if self.nodes.contains_key(&name) { "take over" } else { "join" };
        self.tell(what, &format!("{name} as {naming:?}, on {machine:?}"));
        let (provider, provider_id) = match naming {
            Naming::ProviderId => (Some(index), Placement::format(&machine.instance())),
            Naming::Zoneless => (Some(index), format!("aws:////{id}")),
            Naming::Stock => (None, String::new()),
            Naming::Wrong(other) => (Some(other), Placement::format(&self.machines[other].instance())),
            Naming::CutShort(other) => (Some(other), format!("aws:///{}a/{}", machine.region, &id.as_str()[..10])),
        };
        let record = self.nodes.entry(name.clone()).or_insert_with(|| {
            let (name, uid, identity) = (name.clone(), format!("uid-{index}"), Identity::Foreign);
            let mut record = Record {
                node: Node { name, uid, identity, created: now, ..fixtures::node(0) },
                provider_id,
                labels: BTreeMap::new(),
                annotations: BTreeMap::new(),
                host_names: Vec::new(),
                machine: index,
                provider,
                namesake: (machine.name == Name::Id).then_some(index),
                adoption: None,
                lease: Lease::Missing,
                heard: now,
                evicting_since: None,
                volumes_stick: false,
                marked_at: now,
                changed_at: now,
                pods: Vec::new(),
                labelled_at: now,
            };
            shape(&mut record);
            record
        });
        let (node, its_time) = (&mut record.node, now + seconds(machine.clock_skew));
        (node.addresses, node.ipv6_addresses) = (machine.internal_ips(), machine.ipv6());
        (node.system_uuid, node.ready, node.since) = (format!("machine-{index}"), machine.readiness(), its_time);
        (record.machine, record.heard, record.lease) = (index, now, Lease::Renewed(its_time));
        self.touch(&name);
        name
    }

    /// Adoption takes EC2's word for who has an address, so no stock Node moves in while that word is stale.
    pub fn shows_a_holder_of(&self, slot: u32) -> bool {
        let mut there = self.machines.iter().filter(|machine| (machine.slot, machine.vpc) == (slot, CLUSTER_VPC));
        there.any(|machine| matches!(machine.shown(self.now()), Shown::Alive(_)))
    }

    pub fn record(&mut self, name: &str) -> &mut Record {
        self.nodes.get_mut(name).unwrap()
    }

    /// After any write: a new resourceVersion, and what the controllers make of it at once.
    pub fn touch(&mut self, name: &str) {
        self.version += 1;
        let now = self.now();
        let Record { node, evicting_since, volumes_stick, changed_at, .. } = self.nodes.get_mut(name).unwrap();
        *changed_at = now;
        node.resource_version = self.version.to_string();
        node.taints.retain(|taint| taint.key != keys::UNREACHABLE);
        let unreachable =
            Taint { key: keys::UNREACHABLE.into(), value: None, effect: "NoSchedule".into(), time_added: None };
        node.taints.extend((node.ready != Readiness::True).then_some(unreachable));
        let evicts = node.taints.iter().any(|taint| taint.key == keys::OUT_OF_SERVICE && taint.effect == "NoExecute");
        *evicting_since = evicts.then(|| evicting_since.unwrap_or(now));
        if evicts && *volumes_stick {
            self.last_stuck_release = now;
        }
    }

    /// Lets the machines, the kubelets and the controllers catch up with the clock.
    pub fn advance(&mut self) {
        let (now, mut changed) = (self.now(), Vec::new());
        self.machines.iter_mut().for_each(|machine| machine.advance(now));
        let are_controlled = self.controllers_since <= now;
        for Record { node, machine, lease, heard, evicting_since, volumes_stick, .. } in self.nodes.values_mut() {
            let (machine, silence) = (&self.machines[*machine], now.duration_since(*heard).as_secs());
            let before = (node.ready, node.volumes_attached);
            if machine.heartbeats() && silence >= HEARTBEAT {
                *heard += seconds(silence / HEARTBEAT * HEARTBEAT);
                *lease = Lease::Renewed(*heard + seconds(machine.clock_skew));
                if node.ready == Readiness::Unknown {
                    (node.ready, node.since) = (machine.readiness(), now + seconds(machine.clock_skew));
                }
            } else if are_controlled && silence >= MONITOR_GRACE && node.ready != Readiness::Unknown {
                node.ready = Readiness::Unknown;
                node.since = self.controllers_since.max(*heard + seconds(MONITOR_GRACE));
            }
            if are_controlled
                && !*volumes_stick
                && evicting_since.is_some_and(|since| now >= since + seconds(DETACH_TIME))
            {
                node.volumes_attached = 0;
            }
            if before != (node.ready, node.volumes_attached) {
                changed.push(node.name.clone());
            }
        }
        changed.iter().for_each(|name| self.touch(name));
    }

    /// A finalizer here is one whose owner never comes.
    pub fn delete(&mut self, name: &str) {
        let now = self.now();
        let node = &mut self.record(name).node;
        if node.finalizers.is_empty() {
            self.nodes.remove(name);
        } else {
            node.deleting_since.get_or_insert(now);
            self.touch(name);
        }
    }
}
