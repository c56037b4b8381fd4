//! A yes covers what was shown, in the world as it was shown.

use crate::support::*;
use crate::world::*;

fn stop_because(world: &World, id: &str, code: &str) {
    world.ec2.set(id, "stopped");
    world.ec2.explain_stop(id, code);
}

#[test]
fn nothing_is_touched_when_the_instance_turns_out_to_be_hibernated_after_the_question() {
    let world = World::apart().with_fake_ec2().with("REAPER_VPC", "vpc-0a1b2c3d");
    for (number, name, flags) in [(1, "stopped", ""), (2, "hung", "--stop")] {
        let id = world.place(number, "running", &format!("10.0.0.{number}"));
        if flags.is_empty() {
            stop_because(&world, &id, "Client.UserInitiatedShutdown");
        }
        world.add(&[NodeSpec::dead(name, &id).at(&format!("10.0.0.{number}"))]);
        add_pod(&world.admin, name, name, |_| ());

        let hibernate = || stop_because(&world, &id, "Client.UserInitiatedHibernate");
        let ran = world.cli_with_a_late_yes(&format!("release {name} --evict {flags}"), hibernate);

        assert!(world.admin.get(&format!("{PODS}/{name}")).is_some() && world.admin.events(name).is_empty());
        assert_contains(&ran.stderr, &format!("The pod default/{name} would be deleted"));
        // The yes to a stop does not cover the new risk, so there is a second question, which nobody answers.
        let (code, words) = if flags.is_empty() { (1, "changed state meanwhile") } else { (3, "is hibernated") };
        assert_contains(&ran.exits(code).stderr, words);
    }
}

#[test]
fn a_pod_that_came_after_the_question_is_left_to_kubernetes() {
    let world = World::apart().with_fake_ec2();
    world.ec2.set(&instance_id(1), "terminated");
    world.add(&[NodeSpec::dead("dead", &instance_id(1)).not_ready_for(10)]);
    add_pod(&world.admin, "shown", "dead", |_| ());

    let ran = world.cli_with_a_late_yes("sweep --evict", || add_pod(&world.admin, "late", "dead", |_| ())).exits(0);

    let left = world.admin.list(PODS);
    assert_eq!(Vec::from_iter(left.iter().map(|pod| &pod["metadata"]["name"])), ["late"]);
    assert!(ran.stdout.contains("default/shown was deleted") && !ran.stdout.contains("default/late"), "{}", ran.stdout);
}

#[test]
fn a_manual_adoption_asks_ec2_again_after_the_yes() {
    let world = World::new().with_fake_ec2();
    let id = world.place(1, "running", "10.0.0.9");
    world.add(&[NodeSpec::dead("stock", "").k3s("10.0.0.1")]);
    let ran = world.cli_with_a_late_yes(&format!("adopt stock {id}"), || world.ec2.set(&id, "terminated"));
    assert_eq!(world.admin.annotation("stock", "instance"), None);
    assert_contains(&ran.exits(1).stderr, "changed meanwhile");
}
