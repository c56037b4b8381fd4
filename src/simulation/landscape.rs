//! How a random cluster comes about.

use jiff::Timestamp;

use super::machine::{HOME, Machine, Name, Net, Power, SECOND_REGION, SECOND_SLOT, UNRELATED_VPC, seconds};
use super::workload::{LocalVolume, object};
use super::world::{Naming, Record, World};
use crate::fixtures::ago;
use crate::model::{Lease, Pin, keys};

pub const SLOTS: u32 = 6;
pub const DRIVER_KEY: &str = "example.com/node";

pub fn one_in(n: u32) -> bool {
    fastrand::u32(0..n) == 0
}

pub fn pick<T: Copy>(choices: &[T]) -> T {
    choices[fastrand::usize(..choices.len())]
}

#[derive(Clone)]
pub struct Landscape {
    two_regions: bool,
    /// Each region has a Node that stays up, which shows the cluster's regions and VPCs.
    pub anchored: bool,
    /// Every Node's InternalIP is on an overlay.
    pub overlay: bool,
    /// Mostly default k3s Nodes, each at its instance's address: the only kind of cluster that can be pruned.
    pub is_stock: bool,
    pub controllers_can_die: bool,
    other_account_rate: f64,
    /// How the machines of each slot are set up.
    styles: Vec<(Name, Net)>,
}

impl Landscape {
    pub fn populate(world: &mut World) -> Self {
        let (two_regions, overlay) = (one_in(2), one_in(8));
        let is_stock = !overlay && one_in(5);
        let style = |_| {
            let net = pick(&[Net::Primary, Net::Primary, Net::Primary, Net::WithSecond, Net::Overlay, Net::Ipv6Only]);
            let net = if is_stock { Net::Primary } else { net };
            (pick(&[Name::Plain, Name::Plain, Name::Address, Name::Id]), if overlay { Net::Overlay } else { net })
        };
        let landscape = Self {
            two_regions,
            anchored: two_regions || one_in(2),
            overlay,
            is_stock,
            controllers_can_die: one_in(2),
            other_account_rate: pick(&[0.0, 0.0, 0.3]),
            styles: (0..SLOTS).map(style).collect(),
        };
        for slot in [100, 101].into_iter().filter(|_| landscape.anchored) {
            landscape.launch_steady(world, slot, ago(86_400));
        }
        (0..SLOTS).for_each(|slot| landscape.launch(world, slot, pick(&[0, 500, 86_400, 86_400])));
        landscape
    }

    pub fn machine(&self, slot: u32, launched: Timestamp) -> Machine {
        let region = if self.two_regions && slot % 2 == 1 { SECOND_REGION } else { HOME };
        let usual = (Name::Plain, if self.overlay { Net::Overlay } else { Net::Primary });
        let (name, net) = self.styles.get(slot as usize).copied().unwrap_or(usual);
        Machine { name, net, region, launched, listed_from: launched, ..Machine::new(slot) }
    }

    /// One that nothing ever happens to.
    pub fn launch_steady(&self, world: &mut World, slot: u32, launched: Timestamp) {
        world.launch(self.machine(slot, launched), Naming::ProviderId, |record| record.node.created = launched);
    }

    pub fn launch(&self, world: &mut World, slot: u32, age: i64) {
        let launched = world.now() - seconds(age);
        let mut machine = self.machine(slot, launched);
        let takes_over = world.nodes.contains_key(&machine.node_name());
        // The manual lists a machine that speaks under another's id, and cannot be found, as still at risk.
        if takes_over && !machine.can_be_found() {
            return;
        }
        if machine.net == Net::WithSecond && world.machines.iter().any(|other| other.slot == slot + SECOND_SLOT) {
            machine.net = Net::Primary;
        }
        let naming = match fastrand::u32(0..if self.is_stock { 5 } else { 14 }) {
            0..4 if machine.can_be_found() && !world.shows_a_holder_of(slot) => Naming::Stock,
            4..7 => Naming::Zoneless,
            7 if machine.can_be_found() => Naming::Wrong(self.bystander(world, slot, false)),
            8 if machine.name == Name::Id => {
                Naming::CutShort(world.add(Machine { other_account: true, ..self.machine(200 + slot, launched) }))
            }
            // Off an overlay, nothing rests on a stopped instance that lacks the Node's address.
            9 if self.anchored && !self.overlay => Naming::Wrong(self.bystander(world, slot, true)),
            _ => Naming::ProviderId,
        };
        // AWS advises allowing a few minutes before a new instance is listed. One that speaks under
        // another's id is taken to be listed by the time it can have booted and fallen silent.
        let under_own_id = !takes_over && matches!(naming, Naming::ProviderId | Naming::Zoneless);
        let machine = Machine {
            other_account: fastrand::f64() < self.other_account_rate,
            listed_from: launched + seconds(pick(&[0, 0, 20, if under_own_id { 290 } else { 20 }])),
            unhealthy: one_in(6),
            clock_skew: pick(&[0, 0, 0, -10, 45, -180]),
            ..machine
        };
        let name = world.launch(machine.clone(), naming, |record| shape(record, &machine));
        if !takes_over {
            furnish(world, &name);
        }
    }

    /// An old instance with no part in the cluster, for a wrong id to name.
    pub fn bystander(&self, world: &mut World, slot: u32, is_stopped: bool) -> usize {
        let (long_ago, now) = (ago(86_400), world.now());
        let power = match fastrand::u32(0..4) {
            _ if is_stopped => Power::Stopped { since: long_ago, hibernated: false },
            0 => Power::Running,
            _ => Power::Terminated { shown: long_ago, forgotten: now + seconds(pick(&[0, 3600, 90_000])) },
        };
        world.add(Machine { power, ..self.machine(200 + slot, long_ago) })
    }

    /// Unrelated VPCs share address ranges.
    pub fn twin_in_another_vpc(&self, world: &mut World, slot: u32) -> usize {
        world.add(Machine { vpc: UNRELATED_VPC, ..self.machine(slot, ago(86_400)) })
    }

    /// As a cluster is found that has had no care: some machines ended long before the first run.
    pub fn neglect(&self, world: &mut World) {
        world.controllers_since = if self.controllers_can_die { Timestamp::MAX } else { Timestamp::MIN };
        let ended = world.now() - seconds(1500);
        for record in world.nodes.values_mut() {
            let machine = &mut world.machines[record.machine];
            if machine.slot < SLOTS && machine.launched < ended && one_in(2) {
                machine.power = Power::Terminated { shown: ended, forgotten: ended + seconds(pick(&[600, 3600])) };
                (record.heard, record.lease) = (ended, Lease::Renewed(ended + seconds(machine.clock_skew)));
            }
        }
        world.tell("neglected", &format!("with controllers since {}", world.controllers_since));
    }
}

fn shape(record: &mut Record, &Machine { region, launched, slot, .. }: &Machine) {
    let node = &mut record.node;
    (node.created, node.control_plane, node.volumes_attached) = (launched, one_in(8), fastrand::usize(0..2));
    (node.in_scope, node.uses_ceph, record.volumes_stick) = (!one_in(10), one_in(12), one_in(5));
    node.finalizers.extend(one_in(5).then(|| "example.com/never".into()));
    // Where Nodes are named by id, a replacement has the same host name beside the Node that it replaces.
    record.labels.insert(keys::HOSTNAME.into(), format!("host-{slot}"));
    record.labels.insert(DRIVER_KEY.into(), record.node.name.clone());
    match fastrand::u32(0..6) {
        0 => _ = record.labels.insert("topology.kubernetes.io/zone".into(), format!("{region}a")),
        1 => _ = record.labels.insert("topology.ebs.csi.aws.com/zone".into(), format!("{region}a")),
        2 => record.host_names.push(format!("ip-10-0-0-{slot}.{region}.compute.internal")),
        _ => {}
    }
}

fn furnish(world: &mut World, name: &str) {
    let record = world.record(name);
    let (uid, machine) = (record.node.uid.clone(), record.machine);
    let pods = 0..record.node.volumes_attached * pick(&[1, 1, 2, 6]);
    record.pods = pods.map(|number| object(format!("db-{number}"), &uid)).collect();
    for number in 0..pick(&[0, 0, 1, 3]) {
        let key = pick(&[keys::HOSTNAME, DRIVER_KEY]);
        let volume = LocalVolume {
            claim: object(format!("data-{machine}-{number}"), &uid),
            pin: Pin { key: key.into(), value: world.nodes[name].labels[key].clone() },
            machine,
            is_disposable: !one_in(4),
            belongs_to_a_pod: one_in(8),
            is_deleted: false,
            version: 0,
        };
        world.volumes.push(volume);
    }
}
