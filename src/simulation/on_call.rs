//! A history for the person on call: a sweep each minute, and the ordinary troubles that should or should not page.

use std::time::Duration;

use tokio::time::sleep;

use super::disturbances::disturb;
use super::fleet::Fleet;
use super::landscape::{Landscape, SLOTS, one_in, pick};
use super::machine::{Power, seconds};
use super::oracle::OnCall;
use super::world::World;
use crate::model::Readiness;
use crate::reaper::Scope;

const TICK: Duration = Duration::from_secs(10);
/// Longer than an Event lasts.
const MINUTES: usize = 70;

pub async fn on_call_days(fleet: &Fleet, landscape: &Landscape) {
    let mut on_call = OnCall::new(fleet.config, fleet.world().now());
    let (mut api_is_down_for, mut sns_is_down_for, pace) = (0_u32, 0_u32, pick(&[10, 25]));
    for tick in 0..MINUTES * 6 {
        sleep(TICK).await;
        if tick % 6 == 0 {
            fleet.start(Scope::Sweep);
        }
        let world = &mut *fleet.world();
        world.advance();
        on_call.judge(world);
        api_is_down_for = if one_in(600) { pick(&[6, 40]) } else { api_is_down_for.saturating_sub(1) };
        sns_is_down_for = if one_in(150) { pick(&[6, 60]) } else { sns_is_down_for.saturating_sub(1) };
        (world.failure_rate, world.sns_is_down) = (api_is_down_for.min(1).into(), sns_is_down_for > 0);
        match one_in(pace) && api_is_down_for == 0 {
            true if one_in(2) => _ = disturb(landscape, world),
            true => trouble(world),
            false => {}
        }
        on_call.judge(world);
        if !world.violations.is_empty() {
            break;
        }
    }
    let world = &mut *fleet.world();
    (world.failure_rate, world.sns_is_down) = (0.0, false);
    world.nodes.values_mut().for_each(|record| record.sheds_taints = false);
}

fn trouble(world: &mut World) {
    let (now, World { nodes, machines, .. }) = (world.now(), &mut *world);
    let candidates = nodes.values_mut().filter(|it| machines[it.machine].slot < SLOTS && !it.is_left_over);
    let Some(record) = fastrand::choice(Vec::from_iter(candidates)) else { return };
    let (machine, name) = (&mut machines[record.machine], record.node.name.clone());
    let what = match fastrand::u32(0..6) {
        0 => {
            record.node.is_cordoned ^= true;
            "cordon"
        }
        1 if record.node.volumes_attached > 0 => {
            record.sheds_taints = true;
            "another controller takes taints off"
        }
        _ if machine.heartbeats() && !machine.unhealthy => {
            machine.unhealthy = true;
            (record.node.ready, record.node.since) = (Readiness::False, now + seconds(machine.clock_skew));
            "kubelet fault"
        }
        _ if machine.power != Power::Running || machine.booting.is_some() => return,
        2 | 3 if machine.partitioned => {
            (machine.started, machine.booting) = (now, Some(now + seconds(30)));
            "restart in vain"
        }
        _ => {
            (machine.unhealthy, machine.partitioned, machine.back_since) = (true, !machine.partitioned, now);
            "flap"
        }
    };
    world.touch(&name);
    world.tell(what, &name);
}
