//! The optional rights: pods before a release, and claims on local volumes before a delete.

use std::sync::Mutex;
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::support::*;
use crate::world::*;

pub const CLAIMS: &str = "/api/v1/namespaces/default/persistentvolumeclaims";
pub const HOSTNAME: &str = "kubernetes.io/hostname";

/// No controller runs here, so an object that is being deleted counts as gone.
pub fn names(world: &World, path: &str) -> Vec<String> {
    let kept = world.admin.list(path).into_iter().filter(|object| object["metadata"]["deletionTimestamp"].is_null());
    kept.map(|object| object["metadata"]["name"].as_str().unwrap().into()).collect()
}

pub fn bind(world: &World, name: &str, disposable: bool, key: &str, values: &[&str]) {
    let spec =
        json!({"accessModes": ["ReadWriteOnce"], "volumeName": name, "resources": {"requests": {"storage": "1Gi"}}});
    let labels = json!({"ec2-node-reaper/disposable": disposable.to_string()});
    let claim = world.admin.must("POST", CLAIMS, json!({"metadata": {"name": name, "labels": labels}, "spec": spec}));
    let mut volume = local_volume(name, key, values);
    let uid = if name == "stale" { json!("an-earlier-claim") } else { claim["metadata"]["uid"].clone() };
    volume["spec"]["claimRef"] = json!({"namespace": "default", "name": name, "uid": uid});
    world.admin.must("POST", "/api/v1/persistentvolumes", volume);
}

pub fn denied(world: &World, path: &str, message: &str) {
    wait_for(message, 60, || {
        let (_, reply) = world.admin.with_token(&world.token).send("DELETE", path, &json!({"dryRun": ["All"]}));
        reply["message"].as_str()?.contains(message).then_some(())
    });
}

#[test]
fn only_a_disposable_claim_that_is_pinned_to_the_terminated_node_alone_goes_with_it() {
    let world = World::apart().through_proxy().with("REAPER_LOCAL_VOLUMES", "true");
    let dead = |name, instance: &str| {
        let node = NodeSpec::dead(name, instance).label(HOSTNAME, &format!("{name}-host"));
        node.label("topology.kubernetes.io/zone", "us-east-1a").label("openebs.io/nodename", name)
    };
    world.add(&[dead("dead", &MOTO.launch_terminated()), NodeSpec::ready("live", &MOTO.launch())]);
    bind(&world, "by-hostname", true, HOSTNAME, &["dead-host"]);
    bind(&world, "by-driver", true, "openebs.io/nodename", &["dead"]);
    bind(&world, "unlabelled", false, HOSTNAME, &["dead-host"]);
    bind(&world, "stale", true, HOSTNAME, &["dead-host"]);
    bind(&world, "two-hosts", true, HOSTNAME, &["dead-host", "other"]);
    bind(&world, "zonal", true, "topology.kubernetes.io/zone", &["us-east-1a"]);
    bind(&world, "on-forgotten", true, HOSTNAME, &["forgotten-host"]);
    assert_contains(
        &world.function().invoke(json!({"action": "doctor"})).ok().to_string(),
        "Apply infra/optional/local-volumes.yaml",
    );
    world.apply_optional("local-volumes");
    denied(&world, &format!("{CLAIMS}/unlabelled"), "only a claim that is labelled");
    world.add(&[dead("forgotten", &instance_id(1)).at("172.31.1.5")]);
    let plan = world.cli("plan").exits(0).stdout;
    assert_contains(&plan, "dead: The claim default/by-hostname would be deleted before the Node.");
    assert_contains(&world.cli("explain dead").exits(0).stdout, "kubectl -n default delete pvc unlabelled");

    world.proxy.fail("DELETE", "/by-hostname", Reply::new(503, ""));
    let failed = world.function().sweep();
    failed.failed_with("KubernetesUnavailable");
    assert_eq!(failed.verdicts(), ["dead wait claims-pending delete-claim", "forgotten delete forgotten delete"]);
    assert_eq!(failed.report()["follow_ups"][0]["command"], "kubectl -n default delete pvc on-forgotten");

    world.proxy.heal();
    let run = world.function().sweep();
    assert_eq!(run.verdicts(), ["dead delete terminated delete-claim delete"]);
    assert_eq!(names(&world, CLAIMS), ["on-forgotten", "stale", "two-hosts", "unlabelled", "zonal"]);
    assert_eq!((run.metric("FollowUps"), world.admin.list("/api/v1/persistentvolumes").len()), (json!(1), 7));
    assert_contains(&json!(world.admin.events("dead")).to_string(), "kubectl -n default delete pvc unlabelled");

    world.proxy.take_calls();
    assert_eq!(world.function().sweep().metric("FollowUps"), 0);
    assert!(!world.proxy.take_calls().iter().any(|call| call.is("GET", "persistentvolumes")));
}

#[test]
fn each_distribution_is_told_by_its_node_and_gets_its_own_follow_up() {
    let (world, instance) = (World::new(), MOTO.launch_terminated());
    let server = |name, version| {
        let node = NodeSpec::dead(name, &instance).label("node-role.kubernetes.io/control-plane", "");
        node.set("status.nodeInfo.kubeletVersion", json!(version))
    };
    world.add(&[server("kubeadm", "v1.34.3"), server("k3s", "v1.34.3+k3s1"), server("rke2", "v1.34.3+rke2r1")]);
    let worker = |name| NodeSpec::dead(name, &instance).at("10.0.77.1");
    world.add(&[
        server("k0s", "v1.34.3+k0s").at("10.0.77.2"),
        server("talos", "v1.34.3").set("status.nodeInfo.osImage", json!("Talos (v1.11.2)")),
        worker("microk8s").label("node.kubernetes.io/microk8s-controlplane", "microk8s-controlplane"),
        worker("longhorn").annotation("csi.volume.kubernetes.io/nodeid", r#"{"driver.longhorn.io":"longhorn"}"#),
    ]);
    let run = world.function().invoke(terminated_event(&instance));
    let commands = run.ok()["follow_ups"].as_array().unwrap().iter().map(|task| task["command"].as_str().unwrap());
    assert_eq!(
        Vec::from_iter(commands.map(|command| command.rsplit("&& ").next().unwrap())),
        [
            "k0s etcd leave --peer-address 10.0.77.2",
            "ec2-node-reaper etcd-prune",
            "kubectl get nodes.longhorn.io -A --field-selector metadata.name=longhorn",
            "microk8s remove-node 10.0.77.1 --force",
            "talosctl etcd members"
        ]
    );
    assert_eq!(run.metric("FollowUps"), 5);
}

pub fn reported_pods<'a>(report: &'a Value, name: &str) -> &'a [Value] {
    let node = report["nodes"].as_array().unwrap().iter().find(|node| node["name"] == name).unwrap();
    node["pods"].as_array().unwrap()
}

#[test]
fn pods_with_claims_are_deleted_just_before_the_taint_and_never_hold_it_up() {
    let world = World::apart().through_proxy().with("REAPER_EVICT", "true");
    let dead = |name| NodeSpec::dead(name, &MOTO.launch_terminated()).not_ready_for(5);
    world.add(&[dead("dead"), dead("tainted").released(), NodeSpec::ready("live", &MOTO.launch())]);
    add_pod(&world.admin, "db-0", "dead", |_| ());
    add_pod(&world.admin, "no-claim", "dead", |pod| pod["spec"]["volumes"] = json!([]));
    add_pod(&world.admin, "tolerates", "dead", |pod| pod["spec"]["tolerations"] = json!([{"operator": "Exists"}]));
    add_pod(&world.admin, "static", "dead", |pod| {
        pod["metadata"]["annotations"] = json!({"kubernetes.io/config.mirror": "x"})
    });
    add_pod(&world.admin, "daemon", "dead", |pod| {
        pod["metadata"]["ownerReferences"] =
            json!([{"apiVersion": "apps/v1", "kind": "DaemonSet", "name": "d", "uid": "u"}]);
    });
    add_pod(&world.admin, "on-live", "live", |_| ());
    add_pod(&world.admin, "on-tainted", "tainted", |_| ());
    assert_contains(
        &world.function().invoke(json!({"action": "doctor"})).ok().to_string(),
        "Apply infra/optional/evict.yaml",
    );
    ["evict", "evict-not-ready-only"].into_iter().for_each(|manifest| world.apply_optional(manifest));
    denied(&world, &format!("{PODS}/no-claim"), "only a scheduled pod that has a claim");
    denied(&world, &format!("{PODS}/on-live"), "a pod on a Ready Node");
    assert_contains(
        &world.cli("plan").exits(0).stdout,
        "dead: The pod default/db-0 would be deleted before the release.",
    );
    world.proxy.take_calls();
    let (arrived, arrivals) = std::sync::mpsc::channel();
    world.proxy.hook(move |request, forward| {
        if request.is("DELETE", "/pods/") || request.is("PATCH", "/nodes/") {
            arrived.send(Instant::now()).unwrap();
        }
        forward()
    });

    let run = world.function().sweep();

    assert_eq!(run.verdicts(), ["dead wait in-grace evict release", "tainted wait in-grace"]);
    let [deleted, tainted] = arrivals.try_iter().collect::<Vec<_>>()[..] else {
        panic!("not one delete and one taint")
    };
    assert!(tainted - deleted >= Duration::from_millis(500), "the controllers' caches had no time to see the delete");
    assert_eq!(names(&world, PODS), ["daemon", "no-claim", "on-live", "on-tainted", "static", "tolerates"]);
    let delete = world.proxy.take_calls().into_iter().find(|call| call.is("DELETE", "/pods/")).unwrap().body;
    assert!(
        delete.contains("\"uid\"")
            && world.admin.get(&format!("{PODS}/db-0")).is_none()
            && !run.log.contains("hunter2")
    );

    // One pod changes between the list and its delete: by a controller's hand, or because a kubelet is back.
    for (name, is_back, verdict, left) in
        [("touched", false, "wait in-grace evict evict release", 0), ("back", true, "keep ready evict", 1)]
    {
        world.add(&[dead(name)]);
        ["a", "b"].into_iter().for_each(|pod| add_pod(&world.admin, &format!("{name}-{pod}"), name, |_| ()));
        let (admin, path) = (Mutex::new(Some(world.admin.clone())), format!("{PODS}/{name}-b"));
        world.proxy.hook(move |request, forward| {
            let first_try = admin.lock().unwrap().take_if(|_| request.is("DELETE", &path));
            if let Some(admin) = first_try {
                wait_for("the other pod to go", 10, || admin.get(&format!("{PODS}/{name}-a")).is_none().then_some(()));
                admin.must("PATCH", &format!("{path}/status"), json!({"status": {"message": "seen"}}));
                if is_back {
                    admin.set_ready(name, "True", ago(0));
                }
            }
            forward()
        });
        let run = world.function().sweep();
        assert!(run.verdicts().contains(&format!("{name} {verdict}")), "{:?}", run.verdicts());
        assert_eq!(reported_pods(run.ok(), name).len(), 2 - left);
        assert_eq!(names(&world, PODS).iter().filter(|pod| pod.starts_with(name)).count(), left);
    }

    for (name, method) in [("slow-list", "GET"), ("slow-delete", "DELETE")] {
        world.add(&[dead(name)]);
        add_pod(&world.admin, name, name, |_| ());
        // The call ends only when the taint has overtaken it.
        let tainted = Mutex::new(world.admin.clone());
        world.proxy.hook(move |request, forward| {
            while request.is(method, "/pods") && tainted.lock().unwrap().out_of_service_taint(name).is_none() {
                std::thread::sleep(Duration::from_millis(200));
            }
            forward()
        });
        let run = world.function().sweep();
        assert_contains(run.failed_with("KubernetesUnavailable"), "went ahead without the eviction");
        assert!(run.verdicts().contains(&format!("{name} wait in-grace release")));
    }

    world.add(&[dead("half")]);
    ["half-a", "half-b"].into_iter().for_each(|pod| add_pod(&world.admin, pod, "half", |_| ()));
    world.proxy.fail("DELETE", "/pods/half-b", Reply::new(503, "overloaded"));
    let run = world.function().sweep();
    run.failed_with("KubernetesUnavailable");
    assert!(run.verdicts().contains(&"half wait in-grace evict release".to_owned()), "{:?}", run.verdicts());
    assert_eq!(reported_pods(&run.report(), "half"), ["default/half-a"], "the pod that did go is on record");
}

#[test]
fn under_the_real_controllers_a_pod_on_a_dead_machines_disk_gets_a_new_claim_elsewhere() {
    let mut world = World::apart().with_fake_ec2().with("REAPER_LOCAL_VOLUMES", "true");
    let hosts = ["a", "b"];
    for (number, host) in hosts.iter().enumerate() {
        world.ec2.set(&instance_id(number), "running");
        world.add(&[Workload::host(host, &instance_id(number))]);
    }
    let kubelets = Kubelets::start(&world.admin, &hosts, Duration::from_secs(1));
    world.start_controllers();
    world.apply_optional("local-volumes");
    let workload = Workload::deploy_on_local_volumes(&world.admin, &hosts);
    let (victim, (old_claim, _)) = (workload.scheduled_on().unwrap(), workload.claim().unwrap());

    kubelets.silence(&victim);
    world.ec2.set(&instance_id(usize::from(victim == "b")), "terminated");
    wait_for("the release", 60, || {
        world.admin.renew_lease(&victim, ago(55));
        world.admin.set_ready(&victim, "Unknown", ago(5));
        (world.function().sweep().ok()["released"] == 1).then_some(())
    });
    wait_for("the pod to be left with nowhere to go", 120, || workload.scheduled_on().is_none().then_some(()));
    world.cli("sweep --grace 0 --yes").exits(0);

    let host = wait_for("the pod to move", 180, || workload.scheduled_on().filter(|node| *node != victim));
    assert!(workload.claim().is_some_and(|(claim, volume)| claim != old_claim && volume == host));
}
