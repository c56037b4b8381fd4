//! A far side that is slow, or refuses.

use std::path::Path;
use std::sync::Mutex;
use std::time::Duration;

use crate::bench::*;
use crate::support::*;

pub fn slow_ec2(binary: &Path) {
    let bench = Bench::start(binary);
    bench.fill(4999, 0, Size::TenKilobytes, dead);
    bench.plane.add(&[NodeSpec::dead("forgotten", &instance_id(9999)).at("10.9.9.9")]);
    bench.ec2.hook(|_| {
        std::thread::sleep(Duration::from_secs(5));
        None
    });
    let (run, requests) = bench.count_requests(|| bench.function(&[]).sweep());
    at_least("5,000 Nodes, EC2 at 5 s a call: forgotten Nodes deleted", run.ok()["deleted"].as_f64().unwrap(), 1.0);
    show("seconds", run.elapsed.as_secs_f64());
    show("Node lists", requests.node_lists(5000));
    at_most("EC2 calls", bench.ec2.take_calls().len() as f64, 35.0);
}

pub fn throttling_api_server(binary: &Path) {
    let bench = Bench::start(binary);
    let proxy = Proxy::start(&bench.plane.admin);
    let kubeconfig = bench.plane.kubeconfig(&proxy.server.url(), &bench.plane.reaper_token());
    let kubeconfig = bench.plane.scratch.write("proxied.kubeconfig", kubeconfig);
    let sweep = |refuses: Box<dyn Fn(&Request) -> bool + Send + Sync>| {
        bench.fill(1000, 500, Size::Bare, dead);
        proxy.take_calls();
        proxy.hook(move |request, forward| match refuses(request) {
            true => Reply::new(429, "busy").header("retry-after", 1),
            false => forward(),
        });
        let mut function = bench.function(&[("KUBECONFIG", &kubeconfig)]);
        function.timeout = Duration::from_secs(90);
        function.sweep()
    };

    let dice = Mutex::new(fastrand::Rng::with_seed(1));
    let run = sweep(Box::new(move |_| dice.lock().unwrap().u8(..10) == 0));
    at_least("one request in ten refused: deleted of 500", run.report()["deleted"].as_f64().unwrap(), 500.0);
    at_most("seconds", run.elapsed.as_secs_f64(), 60.0);

    for (what, spares_lists) in [("every request refused", false), ("all but the list refused", true)] {
        let run = sweep(Box::new(move |request| !(spares_lists && request.is("GET", "/nodes?"))));
        println!("  {}", run.result.as_ref().unwrap_err().1);
        let requests = proxy.take_calls().len() as f64;
        show(&format!("{what}: requests"), requests);
        at_most("requests a second", requests / run.elapsed.as_secs_f64(), 5.0);
    }
}

/// A machine that has gone answers nothing, and refuses no connection.
pub fn with_every_listed_server_dead(binary: &Path) {
    let bench = Bench::start(binary);
    bench.fill(100, 0, Size::Bare, dead);
    let port = bench.plane.admin.url.rsplit(':').next().unwrap();
    let silent = [7, 8, 9].map(|host| std::net::TcpListener::bind(format!("127.0.0.{host}:{port}")).unwrap());
    let listed = silent.each_ref().map(|server| format!("https://{}", server.local_addr().unwrap())).join(",");
    bench
        .ec2
        .hook(|call| call.parameters.values().any(|value| value == "tag:Role").then(|| running_at(&["127.0.0.1"])));
    let cold_sweep = |servers: &str, filter: &str| {
        let settings =
            [("REAPER_API_SERVER", servers), ("REAPER_FIND_SERVERS", filter), ("REAPER_VPC", "vpc-0a1b2c3d")];
        let (run, requests) = bench.count_requests(|| bench.function(&settings).sweep());
        run.ok();
        (run.elapsed.as_secs_f64(), (bench.ec2.take_calls().len() + requests.of("LIST", "nodes")) as f64)
    };
    let (_, calls_without) = cold_sweep(&bench.plane.admin.url, "");
    let (healthy, calls) = cold_sweep(&bench.plane.admin.url, "tag:Role=server");
    at_most("more calls and lists in a healthy sweep", calls - calls_without, 0.0);
    at_most("more seconds with every listed server dead", cold_sweep(&listed, "tag:Role=server").0 - healthy, 6.0);
}
