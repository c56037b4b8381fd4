//! What an API server needs in order to trust the function's role.

use serde_json::json;

use crate::kubernetes::COMPONENT;
use crate::model::Distribution;

const FILE: &str = "ec2-node-reaper-authentication.yaml";

/// It has no `anonymous` section, with which older k3s and RKE2 do not start. One issuer serves every role of an account.
pub fn configuration(issuer: &str, audience: &str, role: &str) -> String {
    let [issuer, audience, role] = [issuer, audience, role].map(|text| json!(text));
    format!(
        "\
apiVersion: apiserver.config.k8s.io/v1beta1
kind: AuthenticationConfiguration
jwt:
  - issuer:
      url: {issuer}
      audiences: [{audience}]
    claimValidationRules:
      - claim: sub
        requiredValue: {role}
    claimMappings:
      username:
        claim: sub
        prefix: \"aws:\"
      groups:
        expression: \"['{COMPONENT}']\"
"
    )
}

pub fn instructions(distribution: Distribution) -> String {
    let rancher = |name: &str, service: &str| {
        format!(
            "\
Save it as /etc/rancher/{name}/{FILE}, add this to kube-apiserver-arg in /etc/rancher/{name}/config.yaml, and restart {service}:
  kube-apiserver-arg:
    - authentication-config=/etc/rancher/{name}/{FILE}
    - anonymous-auth=false
The second line keeps anonymous access off: given such a file, {name} stops passing that flag. Leave it out only if you
set that flag yourself, or if your file has an anonymous section."
        )
    };
    let own = match distribution {
        Distribution::K3s => rancher("k3s", "k3s"),
        Distribution::Rke2 => rancher("rke2", "rke2-server"),
        Distribution::Kubeadm => format!(
            "\
On kubeadm, save it as /etc/kubernetes/pki/{FILE}, a folder that the API server mounts. Add this to the command in
/etc/kubernetes/manifests/kube-apiserver.yaml, and to apiServer.extraArgs in the ConfigMap kubeadm-config for upgrades:
  --authentication-config=/etc/kubernetes/pki/{FILE}
Anonymous access stays as it was."
        ),
        _ => "Pass it to kube-apiserver as --authentication-config, and check that --anonymous-auth stays as it was."
            .into(),
    };
    format!(
        "\
Give this AuthenticationConfiguration to each API server, which must be 1.30 or later and able to reach the issuer.
{own}
Change one server at a time, and wait until it answers again. If a server has such a file already, merge our entry
into its jwt list, where an issuer can stand only once. Never use it beside --oidc-* flags, with which the API server
does not start: move those into the file first.
"
    )
}
