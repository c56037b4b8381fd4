//! moto, standing in for AWS.

use std::process::Command;
use std::sync::Arc;

use serde_json::{Value, json};

use super::client::http_client;
use super::{Client, Daemon, Scratch, free_port, tool, wait_for};

pub struct Moto {
    pub url: String,
    region: &'static str,
    http: reqwest::blocking::Client,
    server: Arc<(Daemon, Scratch)>,
}

impl Moto {
    pub fn start() -> Self {
        let (scratch, port) = (Scratch::new(), free_port().to_string());
        let mut command = Command::new(tool("moto", "python"));
        command.args(["-m", "moto.server", "--host", "127.0.0.1", "--port", &port]);
        command.env_clear().env("AWS_EC2_METADATA_DISABLED", "true").env("MOTO_EC2_LOAD_DEFAULT_AMIS", "false");
        // It would run a function in a container, wherever it finds Docker.
        command.env("DOCKER_HOST", "tcp://127.0.0.1:9");
        let mut daemon = Daemon::start(&mut command, scratch.path("moto.log"));
        let (url, http) = (format!("http://127.0.0.1:{port}"), http_client().build().unwrap());
        wait_for("moto", 120, || {
            daemon.assert_running();
            http.get(format!("{url}/moto-api/")).send().ok()
        });
        let moto = Self { url, region: "us-east-1", http, server: Arc::new((daemon, scratch)) };
        // moto loads a service at its first call, which can take seconds.
        moto.query("ec2", &[("Action", "DescribeVpcs")]);
        moto.json("secretsmanager", "secretsmanager.ListSecrets", json!({}));
        moto
    }

    /// For a proxy.
    pub fn client(&self) -> Client {
        Client { url: self.url.clone(), token: String::new(), http: self.http.clone() }
    }

    pub fn in_region(&self, region: &'static str) -> Self {
        Self { url: self.url.clone(), region, http: self.http.clone(), server: self.server.clone() }
    }

    /// moto routes by the credential scope, and checks no signature until told to.
    #[track_caller]
    fn post(&self, service: &str, headers: &[(&str, &str)], body: String) -> String {
        let path = if service == "lambda" { "/2015-03-31/functions" } else { "/" };
        let scope = format!(
            "AWS4-HMAC-SHA256 Credential=test/20260101/{}/{service}/aws4_request, SignedHeaders=host, Signature=0",
            self.region
        );
        let request = headers
            .iter()
            .fold(self.http.post(self.url.clone() + path), |request, (name, value)| request.header(*name, *value));
        let response = request.header("authorization", scope).body(body).send().unwrap();
        let (status, text) = (response.status(), response.text().unwrap());
        assert!(status.is_success(), "moto {service}: {text}");
        text
    }

    #[track_caller]
    pub fn query(&self, service: &str, parameters: &[(&str, &str)]) -> String {
        let version = match service {
            "iam" => "2010-05-08",
            "monitoring" => "2010-08-01",
            "sns" => "2010-03-31",
            "sts" => "2011-06-15",
            _ => "2016-11-15",
        };
        let body = url::form_urlencoded::Serializer::new(String::new())
            .append_pair("Version", version)
            .extend_pairs(parameters)
            .finish();
        self.post(service, &[("content-type", "application/x-www-form-urlencoded")], body)
    }

    #[track_caller]
    pub fn json(&self, service: &str, target: &str, body: Value) -> String {
        self.post(
            service,
            &[("content-type", "application/x-amz-json-1.1"), ("x-amz-target", target)],
            body.to_string(),
        )
    }

    /// The text of the first element of that name.
    #[track_caller]
    pub fn field(xml: &str, name: &str) -> String {
        xml.split(&format!("<{name}>")).nth(1).and_then(|rest| rest.split('<').next()).expect(name).into()
    }

    pub fn launch(&self) -> String {
        self.launch_with(&[("Placement.AvailabilityZone", &format!("{}a", self.region))])
    }

    pub fn launch_at(&self, subnet: &str, address: &str) -> String {
        self.launch_with(&[("SubnetId", subnet), ("PrivateIpAddress", address)])
    }

    pub fn launch_with(&self, placement: &[(&str, &str)]) -> String {
        let basics = [
            ("Action", "RunInstances"),
            ("ImageId", "ami-12345678"),
            ("InstanceType", "m5.large"),
            ("MinCount", "1"),
            ("MaxCount", "1"),
        ];
        Self::field(&self.query("ec2", &[&basics, placement].concat()), "instanceId")
    }

    pub fn terminate(&self, id: &str) {
        self.query("ec2", &[("Action", "TerminateInstances"), ("InstanceId.1", id)]);
    }

    pub fn launch_terminated(&self) -> String {
        let id = self.launch();
        self.terminate(&id);
        id
    }

    /// A VPC, and its subnet 10.0.0.0/16 in us-east-1b.
    pub fn create_network(&self) -> (String, String) {
        let block = ("CidrBlock", "10.0.0.0/16");
        let vpc = Self::field(&self.query("ec2", &[("Action", "CreateVpc"), block]), "vpcId");
        let subnet = self
            .query("ec2", &[("Action", "CreateSubnet"), ("VpcId", &vpc), block, ("AvailabilityZone", "us-east-1b")]);
        (vpc, Self::field(&subnet, "subnetId"))
    }

    /// `field` is SecretString or SecretBinary. Returns the secret's name.
    pub fn create_secret(&self, field: &str, value: &str) -> String {
        let name = format!("reaper/{:x}", fastrand::u64(..));
        self.json("secretsmanager", "secretsmanager.CreateSecret", json!({"Name": name, field: value}));
        name
    }

    /// A function with no code to run. Returns its name.
    pub fn create_function(&self, variables: Value) -> String {
        let name = format!("reaper-{:x}", fastrand::u64(..));
        self.create_function_as(&name, &name, variables);
        name
    }

    pub fn create_function_as(&self, name: &str, role: &str, variables: Value) {
        let role =
            self.query("iam", &[("Action", "CreateRole"), ("RoleName", role), ("AssumeRolePolicyDocument", "{}")]);
        let function = json!({
            "FunctionName": name,
            "Role": Self::field(&role, "Arn"),
            "Runtime": "provided.al2023",
            "Handler": "bootstrap",
            "Code": {"ZipFile": "UEsFBgAAAAAAAAAAAAAAAAAAAAAAAA=="},
            "Environment": {"Variables": variables},
        });
        self.post("lambda", &[("content-type", "application/json")], function.to_string());
    }

    pub fn update_secret(&self, name: &str, value: &str) {
        self.json("secretsmanager", "secretsmanager.PutSecretValue", json!({"SecretId": name, "SecretString": value}));
    }

    /// From now on every call needs a valid signature and an allowed action.
    pub fn require_authentication(&self) {
        let request =
            self.http.post(format!("{}/moto-api/reset-auth", self.url)).header("content-type", "text/plain").body("0");
        request.send().unwrap().error_for_status().unwrap();
    }
}
