//! Memory with many volumes, and at the limits on input.

use std::path::Path;

use serde_json::Value;

use crate::bench::*;
use crate::claims::{HOSTNAME, seed_claims};
use crate::lambda;
use crate::support::*;

/// Each Node has two local volumes, each with a disposable claim.
pub fn with_10000_volumes(binary: &Path) {
    let bench = Bench::start(binary);
    bench.plane.apply_optional("local-volumes");
    bench.fill(5000, 500, Size::TenKilobytes, |node| {
        let name = node.name.clone();
        dead(node).label(HOSTNAME, &name)
    });
    seed_claims(&bench, 10_000, |number| node_name(number / 2));

    let mut function = bench.function(&[("REAPER_LOCAL_VOLUMES", "true")]);
    let (run, requests) = bench.count_requests(|| function.sweep());
    assert_eq!((run.ok()["deleted"].as_u64(), requests.of("DELETE", "persistentvolumeclaims")), (Some(500), 1000));
    show("500 dead of 5,000, with 10,000 volumes: seconds", run.elapsed.as_secs_f64());
    show("CPU seconds", usage(function.pid()).1);
    show("pages of volumes", requests.of("LIST", "persistentvolumes") as f64);
    at_most("MiB resident", usage(function.pid()).0, 48.0);
}

pub fn at_the_limits(binary: &Path) {
    let sweep = |what: &str, nodes, lost, size, more_per_instance: usize, expected: Result<usize, &str>| {
        let bench = Bench::start(binary);
        bench.fill(nodes, lost, size, dead);
        let more = format!("<userData>{}</userData>", "x".repeat(more_per_instance));
        (0..nodes).for_each(|number| bench.ec2.describe(&instance_id(number), &more));
        let mut function = bench.function(&[]);
        lambda::cap_memory(function.pid(), 96);
        let run = function.sweep();
        match expected {
            Ok(deleted) => assert_eq!(run.ok()["deleted"], Value::from(deleted)),
            Err(error_type) => println!("  {}", run.failed_with(error_type)),
        }
        at_most(&format!("{what}: MiB resident"), usage(function.pid()).0, 96.0);
        show("seconds", run.elapsed.as_secs_f64());
        show("CPU seconds", usage(function.pid()).1);
    };
    sweep("15,000 dead Nodes", 15_000, 15_000, Size::Bare, 0, Ok(15_000));
    sweep("50,000 dead Nodes", 50_000, 50_000, Size::Bare, 0, Err("KubernetesBadReply"));
    sweep("5,000 Nodes of 50 KB", 5000, 500, Size::Kilobytes(50), 0, Ok(500));
    sweep("a first page of 30 MiB", 250, 250, Size::Kilobytes(125), 0, Ok(250));
    sweep("EC2 replies of 2.9 MiB, all at once", 5000, 500, Size::Bare, 10_000, Ok(500));
    sweep("EC2 replies of 15 MiB, at any page size", 800, 800, Size::Bare, 73_000, Ok(800));
}

/// Each is just under the limit of 2 MiB, and has the shape that costs a parser most.
pub fn for_a_payload(binary: &Path) {
    let list = |item: &str| vec![item; (2 << 20) / (item.len() + 1) - 100].join(",");
    let keys = Vec::from_iter((0..200_000).map(|number| format!(r#""{number:x}":0"#))).join(",");
    let bench = Bench::start(binary);
    let mut function = bench.function(&[]);
    for payload in [
        format!(r#"{{"detail":[{}]}}"#, list(r#"{"":{"":{"":{"":{"":{"":{"":{"":{"":0}}}}}}}}}"#)),
        format!(r#"{{"Records":[{}]}}"#, list("{}")),
        format!("{{{keys}}}"),
    ] {
        assert!(!function.invoke(payload).failed_with("InvalidPayload").contains("larger than"));
    }
    at_most("MiB resident", usage(function.pid()).0, 96.0);
}
