//! What each test starts with: an empty cluster of its own, moto, and a fake EC2 for faults.

use std::io::{BufRead, BufReader, Read, Write};
use std::ops::Deref;
use std::path::Path;
use std::process::{Command, Output, Stdio};
use std::sync::{LazyLock, Mutex};

use crate::support::*;

/// The deployment check points this at the binary from the built zip.
pub static BINARY: LazyLock<String> =
    LazyLock::new(|| std::env::var("E2E_BINARY").unwrap_or(env!("CARGO_BIN_EXE_ec2-node-reaper").into()));

pub static MOTO: LazyLock<Moto> = LazyLock::new(Moto::start);
/// For tests that make rules: moto sends every termination to each of them.
pub static RULED_MOTO: LazyLock<Moto> = LazyLock::new(Moto::start);
/// Starting a control plane takes seconds, so tests hand theirs on.
static IDLE_PLANES: Mutex<Vec<ControlPlane>> = Mutex::new(Vec::new());

pub struct World {
    plane: Option<ControlPlane>,
    is_shared: bool,
    pub scratch: Scratch,
    pub proxy: Proxy,
    pub ec2: FakeEc2,
    pub token: String,
    pub variables: Variables,
}

impl World {
    /// The function talks TLS to the API server itself, asks moto, and does not wait.
    pub fn new() -> Self {
        let idle = IDLE_PLANES.lock().unwrap().pop();
        Self::on(idle.unwrap_or_else(ControlPlane::start))
    }

    pub fn on_the_oldest_kubernetes() -> Self {
        let mut world = Self::on(ControlPlane::start_oldest());
        world.is_shared = false;
        assert_eq!(world.admin.get("/version").unwrap()["minor"].as_str().unwrap().trim_end_matches('+'), "30");
        world
    }

    fn on(plane: ControlPlane) -> Self {
        plane.clear();
        let token = plane.reaper_token();
        let (proxy, variables) = (Proxy::start(&plane.admin), aws_variables(&MOTO.url));
        let mut world = Self {
            plane: Some(plane),
            is_shared: true,
            scratch: Scratch::new(),
            proxy,
            ec2: FakeEc2::start(),
            token,
            variables,
        };
        world.use_kubeconfig(&world.kubeconfig(&world.admin.url, &world.token));
        world.with("REAPER_MAX_WAIT", "0")
    }

    /// For a test that leaves more than Nodes behind, so that its control plane is not handed on.
    pub fn apart() -> Self {
        let mut world = Self::new();
        world.is_shared = false;
        world
    }

    pub fn start_controllers(&mut self) {
        assert!(!self.is_shared);
        self.plane.as_mut().unwrap().start_controllers("");
    }

    pub fn with(mut self, name: &str, value: &str) -> Self {
        self.set(name, value);
        self
    }

    pub fn set(&mut self, name: &str, value: &str) {
        self.variables.insert(name.into(), value.into());
    }

    pub fn through_proxy(mut self) -> Self {
        self.use_kubeconfig(&self.kubeconfig(&self.proxy.server.url(), &self.token));
        self
    }

    pub fn with_fake_ec2(self) -> Self {
        let url = self.ec2.server.url();
        self.with("AWS_ENDPOINT_URL_EC2", &url)
    }

    pub fn use_kubeconfig(&mut self, text: &str) {
        self.set("KUBECONFIG", &self.scratch.write("kubeconfig", text));
    }

    pub fn use_secret(&mut self, name: &str) {
        self.set("KUBECONFIG", "");
        self.set("REAPER_KUBECONFIG_SECRET", name);
    }

    pub fn function(&self) -> Function {
        Function::start(Path::new(&*BINARY), &self.variables)
    }

    pub fn function_with_timeout(&self, seconds: u64) -> Function {
        let mut function = self.function();
        function.timeout = std::time::Duration::from_secs(seconds);
        function
    }

    /// `count` dead Nodes named dead-N, whose instances the fake EC2 lists as terminated.
    pub fn add_terminated(&self, count: usize) {
        let dead = |number| {
            self.ec2.set(&instance_id(number), "terminated");
            NodeSpec::dead(&format!("dead-{number}"), &instance_id(number))
        };
        self.add(&(1..=count).map(dead).collect::<Vec<_>>());
    }

    /// With the admin's kubeconfig, as an operator has it.
    pub fn command(&self, arguments: &str) -> Command {
        let mut command = cli(&self.scratch, &self.variables, arguments);
        command.env("KUBECONFIG", &self.admin_kubeconfig).env_remove("REAPER_MAX_WAIT");
        command
    }

    pub fn cli(&self, arguments: &str) -> Ran {
        Ran::of(&mut self.command(arguments), "")
    }

    /// Says yes to one question, and lets the world change while it stands.
    pub fn cli_with_a_late_yes(&self, arguments: &str, meanwhile: impl FnOnce()) -> Ran {
        let mut command = self.command(arguments);
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        let (mut stderr, mut told) = (BufReader::new(child.stderr.take().unwrap()), Vec::new());
        while !told.ends_with(b"[y/N]") {
            assert!(stderr.read_until(b']', &mut told).unwrap() > 0, "no question: {}", String::from_utf8_lossy(&told));
        }
        meanwhile();
        child.stdin.take().unwrap().write_all(b"y\n").unwrap();
        stderr.read_to_end(&mut told).unwrap();
        Ran::from(Output { stderr: told, ..child.wait_with_output().unwrap() })
    }

    /// Gives the fake EC2 an instance at an address, and returns its id.
    pub fn place(&self, number: usize, state: &str, address: &str) -> String {
        self.ec2.set(&instance_id(number), state);
        self.ec2.place(&instance_id(number), address);
        instance_id(number)
    }
}

impl Deref for World {
    type Target = ControlPlane;

    fn deref(&self) -> &ControlPlane {
        self.plane.as_ref().unwrap()
    }
}

impl Drop for World {
    fn drop(&mut self) {
        if self.is_shared && !std::thread::panicking() {
            IDLE_PLANES.lock().unwrap().extend(self.plane.take());
        }
    }
}

pub fn cli(home: &Scratch, variables: &Variables, arguments: &str) -> Command {
    let mut command = Command::new(&*BINARY);
    command.env_clear().envs(variables).env("HOME", home.root()).env("PATH", home.root());
    command.current_dir(project_path("")).args(arguments.split_whitespace());
    command
}

#[derive(Debug)]
pub struct Ran {
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Ran {
    pub fn of(command: &mut Command, input: &str) -> Self {
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        let _ = child.stdin.take().unwrap().write_all(input.as_bytes());
        Self::from(child.wait_with_output().unwrap())
    }

    pub fn from(output: Output) -> Self {
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Self { code: output.status.code().unwrap(), stdout: text(output.stdout), stderr: text(output.stderr) }
    }

    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, code, "\nstdout:\n{}\nstderr:\n{}", self.stdout, self.stderr);
        self
    }

    pub fn json(&self) -> serde_json::Value {
        serde_json::from_str(&self.stdout).expect(&self.stdout)
    }
}

#[track_caller]
pub fn assert_contains(text: &str, part: &str) {
    assert!(text.contains(part), "expected {part:?} in:\n{text}");
}
