//! The figures of docs/performance.md: `cargo bench`, or `cargo bench -- zone recovery` for some.

mod bench;
mod claims;
mod events;
mod eviction;
mod floor;
mod growth;
mod kubelets;
mod lambda;
mod lost_zone;
mod memory;
mod peer;
mod recovery;
mod start;
mod stress;
#[path = "../../tests/support/mod.rs"]
mod support;
mod sweeps;

use std::path::Path;
use std::process::ExitCode;
use std::sync::atomic::Ordering;

type Scenario = (&'static str, fn(&Path));

const SCENARIOS: [Scenario; 26] = [
    ("start", start::cold_start_and_package),
    ("zone", sweeps::beside_peer_and_floor),
    ("large", sweeps::at_5000_nodes),
    ("quiet", events::quiet_cluster),
    ("waiting", events::waiting),
    ("queue", events::early_events_through_the_queue),
    ("share", sweeps::on_a_fourteenth_of_a_core),
    ("slow", stress::slow_ec2),
    ("throttled", stress::throttling_api_server),
    ("replaced", stress::with_every_listed_server_dead),
    ("volumes", memory::with_10000_volumes),
    ("claims", claims::plan_for_one_node),
    ("evict", eviction::at_100_full_nodes),
    ("crammed", eviction::at_1100_pods_a_node),
    ("memory", memory::at_the_limits),
    ("payload", memory::for_a_payload),
    ("all-volumes", growth::with_local_volumes),
    ("reused", growth::with_half_the_addresses_reused),
    ("recovery", recovery::after_a_termination),
    ("stopped", recovery::after_a_stop),
    ("local", recovery::on_a_local_volume),
    ("kubelets", kubelets::in_namespaces),
    ("lost-evict", lost_zone::with_eviction),
    ("lost-both", lost_zone::with_both),
    ("lost-raised", lost_zone::under_a_raised_limit),
    ("lost-default", lost_zone::with_neither),
];

fn main() -> ExitCode {
    if let Some(binary) = std::env::var_os(kubelets::INSIDE) {
        kubelets::run_cases(Path::new(&binary));
        return ExitCode::from(u8::from(bench::MISSES.load(Ordering::Relaxed) > 0));
    }
    let wanted: Vec<String> = std::env::args().skip(1).filter(|argument| argument != "--bench").collect();
    let names = SCENARIOS.map(|(name, _)| name);
    if let Some(unknown) = wanted.iter().find(|name| !names.contains(&name.as_str())) {
        eprintln!("There is no scenario {unknown}. Choose from: {}.", names.join(", "));
        return ExitCode::from(2);
    }
    let binary = std::env::var_os("BENCH_BINARY").map_or_else(|| support::build_binary(&["--release"]), Into::into);
    for (name, scenario) in SCENARIOS {
        if wanted.is_empty() || wanted.iter().any(|wanted| wanted == name) {
            println!("\n{name}");
            scenario(&binary);
        }
    }
    let misses = bench::MISSES.load(Ordering::Relaxed);
    println!("\nTargets missed: {misses}");
    ExitCode::from(u8::from(misses > 0))
}
