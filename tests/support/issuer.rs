//! STS's GetWebIdentityToken and its issuer, which moto lacks.

use std::process::Command;

use jiff::Timestamp;
use serde_json::{Value, json};

use super::{Client, ControlPlane, Daemon, Reply, free_port, project_path, tool, wait_for};

/// It has the API server's certificate, so the cluster's authority vouches for it.
pub struct Issuer {
    pub client: Client,
    _daemon: Daemon,
}

impl Issuer {
    pub fn start(plane: &ControlPlane) -> Self {
        let (port, mut command) = (free_port().to_string(), Command::new(tool("moto", "python")));
        command.arg(project_path("tests/support/issuer.py")).args([&port, "server.crt", "server.key"]);
        let daemon = Daemon::start(command.current_dir(plane.scratch.root()), plane.scratch.path("issuer.log"));
        let client = Client::new(&format!("https://127.0.0.1:{port}"), &plane.ca_pem, "none");
        wait_for("the issuer", 60, || (client.send("GET", "/", &Value::Null).0 == 200).then_some(()));
        Self { client, _daemon: daemon }
    }
}

/// The token, and STS's reply with it.
pub fn web_identity_token(issuer: &Client, role: &str, audience: &str, seconds: i64) -> (String, Reply) {
    let expires = Timestamp::now().as_second() + seconds;
    let claims = json!({"iss": issuer.url, "sub": role, "aud": audience, "exp": expires});
    let token = issuer.must("POST", "/sign", claims).as_str().unwrap().to_owned();
    let result = format!(
        "<WebIdentityToken>{token}</WebIdentityToken><Expiration>{}</Expiration>",
        Timestamp::from_second(expires).unwrap()
    );
    let reply = format!(
        "<GetWebIdentityTokenResponse><GetWebIdentityTokenResult>{result}</GetWebIdentityTokenResult></GetWebIdentityTokenResponse>"
    );
    (token, Reply::new(200, reply))
}

/// An error of STS, IAM or CloudFormation.
pub fn query_error(status: u16, code: &str, message: &str) -> Reply {
    Reply::new(
        status,
        format!("<ErrorResponse><Error><Code>{code}</Code><Message>{message}</Message></Error></ErrorResponse>"),
    )
}
