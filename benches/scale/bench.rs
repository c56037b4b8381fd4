//! A cluster to measure on, and ways to read what a run cost.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use jiff::Timestamp;
use serde_json::json;

use crate::support::*;

const EC2_LATENCY: Duration = Duration::from_millis(50);
pub const REPEATS: usize = 5;

pub static MISSES: AtomicUsize = AtomicUsize::new(0);

pub struct Bench {
    pub plane: ControlPlane,
    pub ec2: FakeEc2,
    binary: PathBuf,
    variables: Variables,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Size {
    Bare,
    TenKilobytes,
    Kilobytes(usize),
}

impl Bench {
    pub fn start(binary: &Path) -> Self {
        let (plane, ec2) = (ControlPlane::start(), FakeEc2::start());
        ec2.hook(|_| {
            std::thread::sleep(EC2_LATENCY);
            None
        });
        let mut variables = aws_variables(&ec2.server.url());
        variables.insert("KUBECONFIG".into(), plane.scratch.write("reaper.kubeconfig", plane.reaper_kubeconfig()));
        Self { plane, ec2, binary: binary.into(), variables }
    }

    /// Replaces the cluster. The first `dead` instances are terminated, and `shape` makes their Nodes.
    pub fn fill(&self, nodes: usize, dead: usize, size: Size, shape: fn(NodeSpec) -> NodeSpec) {
        self.plane.clear();
        self.put(0..nodes, dead, size, shape);
    }

    pub fn put(&self, numbers: std::ops::Range<usize>, dead: usize, size: Size, shape: fn(NodeSpec) -> NodeSpec) {
        let node = |number| {
            let address = self.launch(number, if number < dead { "terminated" } else { "running" });
            let node = NodeSpec::ready(&node_name(number), &instance_id(number)).at(&address);
            let node = match size {
                Size::Bare => node,
                Size::TenKilobytes => pad(node),
                Size::Kilobytes(total) => pad(node).annotation("padding", &"x".repeat((total - 10) * 1000)),
            };
            if number < dead { shape(node) } else { node }
        };
        self.plane.add(&numbers.map(node).collect::<Vec<_>>());
        self.ec2.take_calls();
    }

    /// A Node for the real controllers, on a running instance.
    pub fn host(&self, name: &str, number: usize) -> NodeSpec {
        Workload::host(name, &instance_id(number)).at(&self.launch(number, "running"))
    }

    /// Returns the instance's address.
    pub fn launch(&self, number: usize, state: &str) -> String {
        let address = std::net::Ipv4Addr::from_bits(0x0a00_0000 + number as u32).to_string();
        self.ec2.set(&instance_id(number), state);
        self.ec2.place(&instance_id(number), &address);
        address
    }

    pub fn function(&self, settings: &[(&str, &str)]) -> Function {
        let mut variables = self.variables.clone();
        variables.extend(settings.iter().map(|(name, value)| (name.to_string(), value.to_string())));
        Function::start(&self.binary, &variables)
    }

    /// Counts requests with the API server's own metrics, since a proxy would slow them down.
    pub fn count_requests<T>(&self, work: impl FnOnce() -> T) -> (T, Requests) {
        let before = self.request_totals();
        let result = work();
        let since = self
            .request_totals()
            .into_iter()
            .map(|(labels, total)| (total - before.get(&labels).unwrap_or(&0), labels));
        (result, Requests(since.collect()))
    }

    fn request_totals(&self) -> BTreeMap<String, usize> {
        let admin = &self.plane.admin;
        let metrics =
            admin.http.get(format!("{}/metrics", admin.url)).bearer_auth(&admin.token).send().unwrap().text().unwrap();
        let totals = metrics.lines().filter_map(|line| line.strip_prefix("apiserver_request_total")?.rsplit_once(' '));
        totals.map(|(labels, total)| (labels.into(), total.parse().unwrap())).collect()
    }
}

pub struct Requests(Vec<(usize, String)>);

impl Requests {
    pub fn of(&self, verb: &str, resource: &str) -> usize {
        let wanted = [format!("verb=\"{verb}\""), format!(",resource=\"{resource}\""), "subresource=\"\"".into()];
        self.0
            .iter()
            .filter(|(_, labels)| wanted.iter().all(|label| labels.contains(label)))
            .map(|(count, _)| count)
            .sum()
    }

    /// The API server counts pages, and ours have 250 Nodes.
    pub fn node_lists(&self, nodes: usize) -> f64 {
        self.of("LIST", "nodes") as f64 / nodes.div_ceil(250) as f64
    }
}

/// Past the default grace.
pub fn dead(node: NodeSpec) -> NodeSpec {
    node.not_ready_for(300)
}

pub fn node_name(number: usize) -> String {
    format!("node-{number:04}")
}

/// As on a real Node, most of the bulk is the list of images.
fn pad(node: NodeSpec) -> NodeSpec {
    let image = |n: u64| {
        let mut digits = fastrand::Rng::with_seed(n);
        let (name, digest) = (
            format!("registry.example.com/team/service-{n}"),
            format!("{:032x}{:032x}", digits.u128(..), digits.u128(..)),
        );
        json!({"names": [format!("{name}@sha256:{digest}"), format!("{name}:v1.{n}")], "sizeBytes": digits.u32(..)})
    };
    let labelled = (0..16).fold(node, |node, n| node.label(&format!("example.com/label-{n}"), "a-typical-value"));
    labelled.set("status.images", (0..48).map(image).collect())
}

/// Peak resident MiB and CPU seconds, from Linux's /proc.
pub fn usage(pid: u32) -> (f64, f64) {
    let read =
        |name| std::fs::read_to_string(format!("/proc/{pid}/{name}")).expect("the benchmark needs Linux's /proc");
    let number = |text: &str| text.parse::<f64>().unwrap();
    let peak = read("status")
        .lines()
        .find_map(|line| Some(number(line.strip_prefix("VmHWM:")?.split_whitespace().next()?)))
        .unwrap();
    let ticks: f64 = read("stat").rsplit(") ").next().unwrap().split(' ').skip(11).take(2).map(number).sum();
    (peak / 1024.0, ticks / 100.0)
}

/// When the function logged `action`, by Node.
pub fn logged_times(run: &Invocation, action: &str) -> BTreeMap<String, Timestamp> {
    let lines = run.lines().into_iter().filter(|line| line["action"] == action);
    lines
        .map(|line| (line["node"].as_str().unwrap().into(), line["timestamp"].as_str().unwrap().parse().unwrap()))
        .collect()
}

pub fn median(values: impl IntoIterator<Item = f64>) -> f64 {
    let mut values = Vec::from_iter(values);
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

pub fn worst(values: impl IntoIterator<Item = f64>) -> f64 {
    values.into_iter().reduce(f64::max).unwrap()
}

pub fn show(what: &str, value: f64) {
    println!("  {what:<58}{:>9}", figure(value));
}

pub fn at_most(what: &str, value: f64, limit: f64) {
    judge(what, value, &format!("at most {limit}"), value <= limit);
}

pub fn at_least(what: &str, value: f64, limit: f64) {
    judge(what, value, &format!("at least {limit}"), value >= limit);
}

fn judge(what: &str, value: f64, target: &str, met: bool) {
    MISSES.fetch_add(usize::from(!met), Ordering::Relaxed);
    println!("  {what:<58}{:>9}   {} ({target})", figure(value), if met { "met" } else { "MISSED" });
}

fn figure(value: f64) -> String {
    if value.fract() == 0.0 { format!("{value}") } else { format!("{value:.2}") }
}
