//! Live machines behind an id that EC2 disowns. Each run is a new process, which has seen nothing before.

use serde_json::json;

use crate::support::*;
use crate::world::*;

#[test]
fn a_holder_of_the_address_keeps_the_node_by_sweep_and_by_event_until_it_is_terminated() {
    let (world, (_, subnet)) = (World::new().with("REAPER_GRACE", "0"), MOTO.create_network());
    let (terminated, holders) =
        (MOTO.launch_terminated(), ["10.0.91.1", "10.0.91.2"].map(|at| MOTO.launch_at(&subnet, at)));
    world.add(&[
        NodeSpec::dead("names-forgotten", &instance_id(1)).not_ready_for(0).at("10.0.91.1"),
        NodeSpec::dead("names-terminated", &terminated).not_ready_for(0).at("10.0.91.2").volume("ebs.csi.aws.com"),
    ]);
    let before = world.admin.node("names-terminated");

    let sweep = world.function().sweep();
    let event = world.function().invoke(terminated_event(&terminated));

    assert_eq!(sweep.verdicts(), ["names-forgotten keep mismatch", "names-terminated keep mismatch"]);
    assert_eq!(
        (event.verdicts(), sweep.metric("NodesMismatch")),
        (vec!["names-terminated keep mismatch".into()], json!(2))
    );
    assert_contains(event.ok()["nodes"][0]["detail"].as_str().unwrap(), &holders[1]);
    assert_eq!(world.admin.node("names-terminated"), before, "the witness stores nothing");

    MOTO.terminate(&holders[1]);
    let event = world.function().invoke(terminated_event(&terminated));
    assert_eq!(event.verdicts(), ["names-terminated wait releasing release"]);
}

#[test]
fn an_address_that_was_reused_later_or_lies_in_another_vpc_keeps_nothing() {
    let (mut world, (vpc, ours), (_, unrelated)) = (World::new(), MOTO.create_network(), MOTO.create_network());
    MOTO.launch_at(&ours, "10.0.92.1");
    MOTO.launch_at(&unrelated, "10.0.92.2");
    world.set("REAPER_GRACE", "0");
    let elsewhere = || NodeSpec::dead("elsewhere", &MOTO.launch_terminated()).not_ready_for(0).at("10.0.92.2");
    world.add(&[NodeSpec::dead("reused", &MOTO.launch_terminated()).at("10.0.92.1"), elsewhere()]);
    let no_vpc_is_known = world.function().sweep();
    assert_eq!(no_vpc_is_known.verdicts(), ["elsewhere keep mismatch", "reused delete terminated delete"]);

    world.set("REAPER_VPC", &vpc);
    assert_eq!(world.function().sweep().verdicts(), ["elsewhere delete terminated delete"]);

    world.set("REAPER_VPC", "");
    world.add(&[elsewhere(), NodeSpec::ready("live", &MOTO.launch_at(&ours, "10.0.92.3"))]);
    assert_eq!(world.function().sweep().verdicts(), ["elsewhere delete terminated delete"]);
}

#[test]
fn a_restarted_holder_counts_from_its_primary_interface_and_a_failed_look_up_keeps_the_node() {
    let world = World::new().with_fake_ec2();
    let attached = |index, at| {
        let attachment =
            format!("<attachment><deviceIndex>{index}</deviceIndex><attachTime>{at}</attachTime></attachment>");
        format!(
            "<launchTime>{}</launchTime><networkInterfaceSet><item>{attachment}</item></networkInterfaceSet>",
            ago(10)
        )
    };
    for (number, name, device_index) in [(1, "primary", 0), (2, "secondary", 1)] {
        let (named, holder, address) = (instance_id(number), instance_id(number + 10), format!("10.0.0.{number}"));
        world.ec2.set(&named, "terminated");
        world.ec2.set(&holder, "running");
        world.ec2.place(&holder, &address);
        world.ec2.describe(&holder, &attached(device_index, ago(9000)));
        world.add(&[NodeSpec::dead(name, &named).at(&address)]);
    }
    world.ec2.hook(|call| call.is_by_address().then(|| ec2_error(503, "Unavailable")));

    let failed = world.function().sweep();
    failed.failed_with("Ec2Unavailable");
    assert_eq!(failed.verdicts(), ["primary keep ec2-unknown", "secondary keep ec2-unknown"]);

    world.ec2.hook(|_| None);
    assert_eq!(world.function().sweep().verdicts(), ["primary keep mismatch", "secondary delete terminated delete"]);
}

#[test]
fn one_cold_run_or_one_cli_sweep_marks_another_accounts_ready_node() {
    let world = World::new();
    world.add(&[NodeSpec::ready("by-function", &instance_id(1)), NodeSpec::ready("ours", &MOTO.launch())]);
    assert_eq!(world.function().sweep().verdicts(), ["by-function keep mismatch mark"]);
    world.add(&[NodeSpec::ready("by-cli", &instance_id(2))]);
    world.cli("sweep --yes").exits(0);

    for name in ["by-cli", "by-function"] {
        world.admin.set_ready(name, "Unknown", ago(7200));
        world.admin.renew_lease(name, ago(7250));
    }
    assert_eq!(world.function().sweep().verdicts(), ["by-cli keep mismatch", "by-function keep mismatch"]);
}
