//! A real etcd and kube-apiserver, and on request the controller manager and the scheduler.

use std::process::Command;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use super::client::{LEASES, http_client};
use super::{Client, Daemon, NodeSpec, Scratch, free_port, in_parallel, output_of, pki, project_path, tool, wait_for};

const ACCOUNT: &str = "/api/v1/namespaces/kube-system/serviceaccounts/ec2-node-reaper";

pub struct ControlPlane {
    pub admin: Client,
    pub ca_pem: String,
    /// The path of the admin's kubeconfig.
    pub admin_kubeconfig: String,
    /// The set of tools that has its kube-apiserver.
    release: &'static str,
    etcd_url: String,
    etcd_client: reqwest::blocking::Client,
    daemons: Vec<Daemon>,
    pub scratch: Scratch,
}

impl ControlPlane {
    /// With infra/ applied and its admission policy in force.
    pub fn start() -> Self {
        let plane = Self::start_bare();
        plane.apply_infra();
        plane
    }

    /// On the oldest Kubernetes that we claim, with infra/ applied.
    pub fn start_oldest() -> Self {
        let plane = Self::start_release("kubernetes-oldest");
        plane.apply_infra();
        plane
    }

    pub fn start_bare() -> Self {
        Self::start_release("kubernetes")
    }

    fn start_release(release: &'static str) -> Self {
        let scratch = Scratch::new();
        let ca_pem = pki::write_keys(&scratch);
        let [etcd_url, peer_url] = [(); 2].map(|()| format!("http://127.0.0.1:{}", free_port()));
        let (port, token) = (free_port(), format!("admin-{:032x}", fastrand::u128(..)));
        let admin = Client::new(&format!("https://127.0.0.1:{port}"), &ca_pem, &token);
        scratch.write("tokens.csv", format!("{token},admin,admin,system:masters\n"));
        let etcd_client = http_client().build().unwrap();
        let mut plane = Self {
            admin,
            ca_pem,
            admin_kubeconfig: String::new(),
            release,
            etcd_url: etcd_url.clone(),
            etcd_client,
            daemons: Vec::new(),
            scratch,
        };
        plane.admin_kubeconfig = plane.scratch.write("admin.kubeconfig", plane.kubeconfig(&plane.admin.url, &token));
        plane.run(
            "etcd",
            &format!(
                "--data-dir=etcd --listen-client-urls={etcd_url} --advertise-client-urls={etcd_url} \
                 --listen-peer-urls={peer_url} --initial-advertise-peer-urls={peer_url} --initial-cluster=default={peer_url}"
            ),
        );
        let (server, _) = plane.api_server(port, "");
        plane.daemons.push(server);
        plane
    }

    /// One more on the same etcd, which ends when it is dropped. Its certificate is that of the first.
    pub fn api_server(&self, port: u16, flags: &str) -> (Daemon, String) {
        let flags = format!(
            "--etcd-servers={} --bind-address=127.0.0.1 --advertise-address=127.0.0.1 --secure-port={port} \
             --endpoint-reconciler-type=none --service-cluster-ip-range=10.96.0.0/24 --authorization-mode=RBAC \
             --tls-cert-file=server.crt --tls-private-key-file=server.key --client-ca-file=ca.crt \
             --token-auth-file=tokens.csv --service-account-issuer=https://kubernetes \
             --service-account-key-file=sa.pub --service-account-signing-key-file=sa.key {flags}",
            self.etcd_url
        );
        let mut server = self.daemon("kube-apiserver", &flags, &format!("kube-apiserver-{port}"));
        let admin = Client { url: format!("https://127.0.0.1:{port}"), ..self.admin.clone() };
        wait_for("the API server", 120, || {
            server.assert_running();
            let paths = ["/readyz", "/api/v1/namespaces/kube-node-lease", "/api/v1/namespaces/default"];
            paths.iter().all(|path| admin.send("GET", path, &Value::Null).0 == 200).then_some(())
        });
        (server, admin.url)
    }

    fn run(&mut self, program: &str, flags: &str) {
        self.daemons.push(self.daemon(program, flags, program));
    }

    fn daemon(&self, program: &str, flags: &str, log: &str) -> Daemon {
        let mut command =
            Command::new(tool(if program == "kube-apiserver" { self.release } else { "kubernetes" }, program));
        command.env_clear().current_dir(self.scratch.root()).args(flags.split_whitespace());
        Daemon::start(&mut command, self.scratch.path(&format!("{log}.log")))
    }

    pub fn start_controllers(&mut self, controller_flags: &str) {
        let common = "--kubeconfig=admin.kubeconfig --leader-elect=false --secure-port=0";
        self.run("kube-controller-manager", &format!("{common} --flex-volume-plugin-dir=flex {controller_flags}"));
        self.run("kube-scheduler", common);
    }

    pub fn kubectl(&self, arguments: &[&str]) -> String {
        let mut kubectl = Command::new(tool("kubernetes", "kubectl"));
        output_of(
            kubectl
                .env_clear()
                .env("HOME", self.scratch.root())
                .env("KUBECONFIG", &self.admin_kubeconfig)
                .args(arguments),
        )
    }

    pub fn apply_infra(&self) {
        self.kubectl(&["apply", "-f", &project_path("infra").display().to_string()]);
        let (probe, path) = (NodeSpec::ready("policy-probe", "i-00000000"), "/api/v1/nodes/policy-probe");
        self.admin.must("POST", "/api/v1/nodes", probe.json);
        let reaper = self.admin.with_token(&self.reaper_token());
        wait_for("the admission policy", 60, || {
            let (_, reply) = reaper.send("DELETE", path, &json!({"dryRun": ["All"]}));
            reply["message"].as_str()?.contains("may not delete a Ready Node").then_some(())
        });
        self.admin.must("DELETE", path, Value::Null);
    }

    pub fn apply_optional(&self, manifest: &str) {
        self.kubectl(&["apply", "-f", &project_path(&format!("infra/optional/{manifest}.yaml")).display().to_string()]);
    }

    /// A new token of the ServiceAccount in infra/, good for 90 days.
    pub fn reaper_token(&self) -> String {
        let issued =
            self.admin.must("POST", &format!("{ACCOUNT}/token"), json!({"spec": {"expirationSeconds": 90 * 86_400}}));
        issued["status"]["token"].as_str().unwrap().into()
    }

    pub fn reaper_kubeconfig(&self) -> String {
        self.kubeconfig(&self.admin.url, &self.reaper_token())
    }

    pub fn kubeconfig(&self, server: &str, token: &str) -> String {
        self.kubeconfig_as(server, &format!("token: {token}"))
    }

    /// `user` is the YAML of the user's fields.
    pub fn kubeconfig_as(&self, server: &str, user: &str) -> String {
        let ca = BASE64_STANDARD.encode(&self.ca_pem);
        format!(
            "\
apiVersion: v1
kind: Config
clusters:
- name: default
  cluster:
    certificate-authority-data: {ca}
    server: {server}
contexts:
- name: default
  context:
    cluster: default
    user: default
current-context: default
users:
- name: default
  user:
    {user}
"
        )
    }

    /// Writes straight to etcd, since the API server would ignore a creationTimestamp.
    pub fn add(&self, nodes: &[NodeSpec]) {
        let lease = |node: &NodeSpec| {
            let mut lease = super::nodes::lease(&node.name, node.lease_renewed);
            lease["metadata"]["creationTimestamp"] = node.json["metadata"]["creationTimestamp"].clone();
            lease["metadata"]["uid"] = format!("{:032x}", fastrand::u128(..)).into();
            lease
        };
        self.seed("leases/kube-node-lease", nodes.iter().map(lease));
        self.seed("minions", nodes.iter().map(|node| &node.json));
        self.catch_up();
    }

    /// Puts objects into a folder of etcd, within its limits on one transaction.
    pub fn seed(&self, folder: &str, objects: impl Iterator<Item = impl std::borrow::Borrow<Value>>) {
        let put = |object: &Value| {
            let key = format!("/registry/{folder}/{}", object["metadata"]["name"].as_str().unwrap());
            json!({"requestPut": {"key": BASE64_STANDARD.encode(key), "value": BASE64_STANDARD.encode(object.to_string())}})
        };
        let puts: Vec<_> = objects.map(|object| put(object.borrow())).collect();
        let largest = puts.iter().map(|put| put["requestPut"]["value"].as_str().unwrap().len()).max().unwrap_or(1);
        let batches: Vec<_> = puts.chunks(((1 << 20) / largest).clamp(1, 100)).collect();
        in_parallel(&batches, |batch| _ = self.etcd_transaction(batch.to_vec()));
    }

    /// Removes every Node, Lease and Event.
    pub fn clear(&self) {
        let delete = |folder| json!({"requestDeleteRange": etcd_folder(folder)});
        self.etcd_transaction(["minions", "leases/kube-node-lease", "events"].map(delete).into());
        self.catch_up();
    }

    /// Asks etcd, which costs the API server nothing.
    pub fn node_count(&self) -> usize {
        let mut range = etcd_folder("minions");
        range["countOnly"] = true.into();
        let reply = self.etcd_transaction(vec![json!({"requestRange": range})]);
        reply["responses"][0]["response_range"]["count"].as_str().map_or(0, |count| count.parse().unwrap())
    }

    fn etcd_transaction(&self, operations: Vec<Value>) -> Value {
        let request =
            self.etcd_client.post(format!("{}/v3/kv/txn", self.etcd_url)).json(&json!({"success": operations}));
        request.send().unwrap().error_for_status().unwrap().json().unwrap()
    }

    /// Waits until the API server's cache, which its writes start from, has what etcd has.
    fn catch_up(&self) {
        for path in ["/api/v1/nodes", LEASES] {
            let marker = json!({"metadata": {"name": "zz-marker"}});
            self.admin.must("POST", path, marker);
            let cached = || self.admin.get(&format!("{path}/zz-marker?resourceVersion=0"));
            wait_for("the watch cache", 120, cached);
            self.admin.must("DELETE", &format!("{path}/zz-marker"), Value::Null);
        }
    }
}

/// The range of keys under a folder: `0` is the character after `/`.
fn etcd_folder(folder: &str) -> Value {
    let bound = |end| BASE64_STANDARD.encode(format!("/registry/{folder}{end}"));
    json!({"key": bound('/'), "rangeEnd": bound('0')})
}
