//! Several addresses for one cluster.

use std::io::Read;
use std::net::TcpListener;
use std::ops::Deref;
use std::sync::{Arc, Mutex};

use rcgen::{CertificateParams, DnType, KeyPair};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::json;

use crate::support::*;
use crate::world::*;

#[test]
fn a_run_outlives_the_server_whose_node_it_deletes() {
    let mut world = World::new().with_fake_ec2();
    let (first, url) = world.api_server(free_port(), "");
    world.set("REAPER_API_SERVER", &format!("{url}, {}", world.admin.url));
    let (mut warm, mut other) = (world.function(), world.function());
    for function in [&mut warm, &mut other] {
        assert_eq!(format!("https://{}", function.sweep().ok()["cluster"].as_str().unwrap()), url);
    }

    // A machine that has lost its power answers nothing, and closes no connection.
    kill_process(Pid::from_raw(first.pid() as i32).unwrap(), Signal::STOP).unwrap();
    world.add_terminated(1);
    let run = warm.sweep();
    assert_eq!(run.verdicts(), ["dead-1 delete terminated delete"]);
    assert_eq!(run.log.matches("so we move to").count(), 1);
    assert!(!warm.sweep().log.contains("so we move to"));

    drop(first);
    world.add_terminated(1);
    assert_eq!(other.sweep().verdicts(), ["dead-1 delete terminated delete"]);
    let checkup = other.invoke(json!({"action": "doctor"})).ok().clone();
    let checks = checkup["checks"].as_array().unwrap().iter();
    let servers = checks.filter(|check| check["name"].as_str().unwrap().starts_with("server: "));
    assert_eq!(Vec::from_iter(servers.map(|check| &check["status"])), ["warn", "pass"]);
}

/// The world's own proxy is the first address.
fn with_two_proxies() -> (World, Proxy) {
    let mut world = World::new().with_fake_ec2();
    let second = Proxy::start(&world.admin);
    world.set("REAPER_API_SERVER", &format!("{},{}", world.proxy.server.url(), second.server.url()));
    (world, second)
}

#[test]
fn a_5xx_or_a_failed_handshake_moves_a_run_on_and_a_403_does_not() {
    let (mut world, second) = with_two_proxies();
    world.add_terminated(1);
    world.proxy.fail("GET", "/nodes", Reply::new(403, "{}"));
    world.function().sweep().failed_with("KubernetesForbidden");
    assert_eq!(second.take_calls().len(), 0);

    world.proxy.fail("GET", "/nodes", Reply::new(503, "{}"));
    assert_eq!(world.function().sweep().verdicts(), ["dead-1 delete terminated delete"]);

    world.add_terminated(1);
    let not_in_its_certificate = world.admin.url.replace("127.0.0.1", "localhost");
    world.set("REAPER_API_SERVER", &format!("{not_in_its_certificate},{}", world.admin.url));
    assert_eq!(world.function().sweep().verdicts(), ["dead-1 delete terminated delete"]);
}

#[test]
fn a_delete_that_the_dying_server_applied_is_settled_and_not_repeated() {
    let (world, second) = with_two_proxies();
    world.add_terminated(1);
    world.proxy.hook(|request, forward| {
        let reply = forward();
        if request.is("DELETE", "/nodes/") { Reply::Hang } else { reply }
    });

    let run = world.function().sweep();

    assert_eq!(run.ok()["deleted"], 1);
    let calls = second.take_calls();
    assert!(
        calls.iter().any(|call| call.is("GET", "/nodes/dead-1")) && !calls.iter().any(|call| call.method == "DELETE")
    );
}

#[test]
fn a_cluster_that_is_slow_at_every_address_is_still_served() {
    let (world, second) = with_two_proxies();
    world.add_terminated(1);
    for proxy in [&world.proxy, &second] {
        proxy.hook(|request, forward| {
            if request.is("GET", "limit=250") {
                std::thread::sleep(std::time::Duration::from_secs(3));
            }
            forward()
        });
    }
    assert_eq!(world.function().sweep().verdicts(), ["dead-1 delete terminated delete"]);
}

#[test]
fn one_server_that_always_answers_429_or_401_is_left() {
    for status in [429, 401] {
        let (world, _second) = with_two_proxies();
        world.add_terminated(1);
        world.proxy.hook(move |_, _| Reply::new(status, "{}").header("retry-after", 1));
        assert_eq!(world.function().sweep().verdicts(), ["dead-1 delete terminated delete"], "{status}");
    }
}

#[test]
fn two_servers_whose_writes_hang_do_not_hide_a_third() {
    let (mut world, second) = with_two_proxies();
    let third = Proxy::start(&world.admin);
    world.set("REAPER_API_SERVER", &[&world.proxy, &second, &third].map(|proxy| proxy.server.url()).join(","));
    world.add_terminated(1);
    for proxy in [&world.proxy, &second] {
        proxy.hook(|request, forward| if request.method == "GET" { forward() } else { Reply::Hang });
    }
    third.hook(|_, forward| {
        std::thread::sleep(std::time::Duration::from_millis(300));
        forward()
    });
    assert_eq!(world.function().sweep().ok()["deleted"], 1);
}

/// A machine with such a certificate. Returns what each connection to it has sent.
fn impostor(address: &str, names: &[&str], organization: &str, signer: &KeyPair) -> Arc<Mutex<Vec<usize>>> {
    let mut params = CertificateParams::new(Vec::from_iter(names.iter().map(ToString::to_string))).unwrap();
    params.distinguished_name.push(DnType::OrganizationName, organization);
    let key = KeyPair::generate().unwrap();
    let certificate = params.signed_by(&key, &rcgen::Issuer::from_params(&pki::authority(), signer)).unwrap();
    let provider = rustls::crypto::CryptoProvider::get_default().unwrap().clone();
    let config = rustls::ServerConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_no_client_auth();
    let config = config.with_single_cert(vec![certificate.der().clone()], key.serialize_der().try_into().unwrap());
    let (config, listener) = (Arc::new(config.unwrap()), TcpListener::bind(address).unwrap());
    let received = Arc::new(Mutex::new(Vec::new()));
    let log = received.clone();
    std::thread::spawn(move || {
        for socket in listener.incoming().flatten() {
            let mut stream = rustls::StreamOwned::new(rustls::ServerConnection::new(config.clone()).unwrap(), socket);
            let bytes = stream.read(&mut [0; 4096]).unwrap_or_default();
            log.lock().unwrap().push(bytes);
        }
    });
    received
}

#[test]
fn a_cold_function_finds_the_new_servers_and_gives_no_other_machine_its_token() {
    let mut world = World::new().with_fake_ec2();
    let port = world.admin.url.rsplit(':').next().unwrap().to_owned();
    let of_the_cluster =
        KeyPair::from_pem(&std::fs::read_to_string(world.deref().scratch.path("ca.key")).unwrap()).unwrap();
    let both = ["kubernetes", "kubernetes.default.svc"];
    let impostors = [
        impostor(&format!("127.0.0.3:{port}"), &both, "stranger", &KeyPair::generate().unwrap()),
        impostor(&format!("127.0.0.4:{port}"), &["kubernetes", "127.0.0.4"], "agent", &of_the_cluster),
        impostor(&format!("127.0.0.5:{port}"), &both, "system:nodes", &of_the_cluster),
    ];
    let is_the_search = |call: &Ec2Call| call.parameters.values().any(|value| value == "tag:Role");
    world.set("REAPER_FIND_SERVERS", "tag:Role=server");
    world.set("REAPER_VPC", "vpc-0a1b2c3d");
    world.function().sweep().ok();
    assert!(!world.ec2.take_calls().iter().any(is_the_search));

    world.set("REAPER_API_SERVER", &format!("https://127.0.0.8:{port},https://127.0.0.9:{port}"));
    world.add_terminated(1);
    world.ec2.hook(move |call| is_the_search(call).then(|| running_at(&["127.0.0.3", "127.0.0.4", "127.0.0.5"])));
    world.function().sweep().failed_with("KubernetesUnreachable");
    for received in impostors {
        let received = received.lock().unwrap();
        assert!(!received.is_empty() && received.iter().all(|bytes| *bytes == 0), "{received:?}");
    }

    world.ec2.hook(move |call| is_the_search(call).then(|| running_at(&["127.0.0.4", "127.0.0.1"])));
    assert_eq!(world.function().sweep().verdicts(), ["dead-1 delete terminated delete"]);
}
