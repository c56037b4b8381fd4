//! An instance dies under a StatefulSet, on a real control plane: `cargo run --example demo [-- --stay]`.
//!
//! Everything runs on loopback, with its own kubeconfig and dummy AWS keys.

#[path = "../tests/support/mod.rs"]
mod support;

use std::collections::BTreeMap;
use std::path::Path;
use std::time::{Duration, Instant};

use support::*;

const WORKERS: [&str; 6] = ["worker-1", "worker-2", "worker-3", "worker-4", "worker-5", "worker-6"];
const PATIENCE: u64 = 120;

fn main() {
    let stay = match &std::env::args().skip(1).collect::<Vec<_>>()[..] {
        [] => false,
        [flag] if flag == "--stay" => true,
        _ => {
            eprintln!("Usage: cargo run --example demo [-- --stay]\n  --stay  keep the cluster up afterwards");
            std::process::exit(2);
        }
    };
    // Naming the example too lets cargo reuse the dependencies that it has just built.
    let binary = build_binary(&["--example", "demo"]);

    println!("Starting etcd, kube-apiserver, kube-controller-manager, kube-scheduler and moto on loopback.");
    let (moto, mut plane) = (Moto::start(), ControlPlane::start());
    let instances: BTreeMap<&str, String> = WORKERS.into_iter().map(|name| (name, moto.launch())).collect();
    plane.add(&instances.iter().map(|(name, instance)| Workload::host(name, instance)).collect::<Vec<_>>());
    plane.add(&[NodeSpec::dead("left-over", "i-0123456789abcdef0").not_ready_for(7200)]);
    let kubelets = Kubelets::start(&plane.admin, &WORKERS, Duration::from_secs(1));
    plane.start_controllers("--node-monitor-period=1s --node-monitor-grace-period=10s");
    println!("The kubelets and the volume attacher are simulated. Timers are short: NotReady after 10 s, grace 30 s.");

    let mut variables = aws_variables(&moto.url);
    variables.insert("REAPER_KUBECONFIG_SECRET".into(), moto.create_secret("SecretString", &plane.reaper_kubeconfig()));
    variables.insert("REAPER_GRACE".into(), "30s".into());
    let mut function = Function::start(&binary, &variables);
    let (admin, workload) = (&plane.admin, Workload::deploy(&plane.admin));
    let victim = workload.running_on().unwrap();
    println!(
        "\nThe StatefulSet's pod db-0 runs on {victim}, and its volume is attached to {}.\n",
        workload.volume_on().unwrap()
    );

    let started = Instant::now();
    let say = |line: String| println!("[{:3} s] {line}", started.elapsed().as_secs());
    let instance = &instances[victim.as_str()];
    moto.terminate(instance);
    kubelets.silence(&victim);
    say(format!("Terminated {instance}, the instance of {victim}, and handed the event to the function."));
    let (partitioned, new_home) = std::thread::scope(|scope| {
        let invocation = scope.spawn(|| function.invoke(terminated_event(instance)));
        wait_for("NotReady", PATIENCE, || is_not_ready(admin, &victim).then_some(()));
        say(format!("{victim} is NotReady. The function waits until its Lease has been silent for 30 s."));

        let taint = wait_for("the release", PATIENCE, || admin.out_of_service_taint(&victim));
        say(format!("Released: {victim} has the taint {}.", taint["key"].as_str().unwrap()));
        let new_home = wait_for("the pod to move", PATIENCE, || workload.scheduled_on().filter(|node| *node != victim));
        let partitioned = WORKERS.into_iter().find(|name| *name != victim && *name != new_home).unwrap();
        kubelets.silence(partitioned);
        wait_for("the pod to run", PATIENCE, || workload.running_on().filter(|node| *node == new_home));
        say(format!(
            "Moved: db-0 runs on {new_home}, and its volume is attached to {}.",
            workload.volume_on().unwrap()
        ));
        say(format!("Meanwhile {partitioned} has lost its network. Its instance keeps running."));

        invocation.join().unwrap().ok();
        assert_eq!(admin.node(&victim), None);
        say(format!("The Node {victim} is gone. Its last Event: {}", last_event(admin, &victim)));
        (partitioned, new_home)
    });

    wait_for("the partition to show", PATIENCE, || is_not_ready(admin, partitioned).then_some(()));
    let sweep = function.invoke(include_str!("../events/scheduled.json"));
    say(format!("A scheduled sweep reports {}.", sweep.ok()["counts"]));
    assert_eq!(admin.node("left-over"), None);
    say(format!("The Node left-over is gone. Its last Event: {}", last_event(admin, "left-over")));
    assert!(is_not_ready(admin, partitioned) && admin.out_of_service_taint(partitioned).is_none());
    say(format!("{partitioned} is NotReady, but kept and not released: EC2 lists its instance as running."));
    assert_eq!(workload.volume_on(), Some(new_home));
    println!("\n$ kubectl get nodes\n{}", plane.kubectl(&["get", "nodes"]));

    if stay {
        stay_up(&plane, &moto, &binary, partitioned);
    } else {
        println!("Add `-- --stay` to keep the cluster up, and try kubectl and the CLI on it.");
    }
}

fn is_not_ready(admin: &Client, name: &str) -> bool {
    let node = admin.node(name).unwrap_or_default();
    let mut conditions = node["status"]["conditions"].as_array().into_iter().flatten();
    conditions.any(|condition| condition["type"] == "Ready" && condition["status"] != "True")
}

fn last_event(admin: &Client, name: &str) -> String {
    admin.events(name).last().unwrap()["message"].to_string()
}

fn stay_up(plane: &ControlPlane, moto: &Moto, binary: &Path, partitioned: &str) {
    let folders = [binary.parent().unwrap().into(), tool("kubernetes", "")].map(|folder| folder.display().to_string());
    let mut script = format!("unset AWS_PROFILE\nexport PATH='{}':\"$PATH\"\n", folders.join(":"));
    let mut variables = aws_variables(&moto.url);
    variables.extend([
        ("AWS_ENDPOINT_URL_EC2".into(), moto.url.clone()),
        ("KUBECONFIG".into(), plane.admin_kubeconfig.clone()),
    ]);
    script.extend(variables.iter().map(|(name, value)| format!("export {name}='{value}'\n")));
    println!("The cluster stays up until Ctrl-C. In another shell:\n\n  . {}", plane.scratch.write("demo.env", script));
    println!("  kubectl get nodes\n  ec2-node-reaper plan\n  ec2-node-reaper explain {partitioned}");
    loop {
        std::thread::park();
    }
}
