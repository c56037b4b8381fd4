//! The README's path, from a stock k3s cluster to a reaped Node.

use serde_json::json;

use crate::support::*;
use crate::world::*;

#[test]
fn a_new_user_gets_from_a_stock_k3s_cluster_to_a_reaped_node() {
    let (plane, (vpc, subnet)) = (ControlPlane::start_bare(), MOTO.create_network());
    let instances = ["10.0.1.10", "10.0.1.11"].map(|address| MOTO.launch_at(&subnet, address));
    plane.add(&[NodeSpec::ready("server", "").k3s("10.0.1.10"), NodeSpec::ready("agent", "").k3s("10.0.1.11")]);
    let mut variables = aws_variables(&MOTO.url);
    let run = |arguments: &str, code| {
        Ran::of(cli(&plane.scratch, &variables, arguments).env("KUBECONFIG", &plane.admin_kubeconfig), "").exits(code)
    };
    let kubeconfig = format!(
        "kubeconfig --server {} --tls-server-name kubernetes",
        plane.admin.url.replace("127.0.0.1", "localhost")
    );

    assert_contains(&run(&kubeconfig, 1).stderr, "kubectl apply -f infra/");
    plane.apply_infra();
    assert_contains(&run("kubeconfig", 2).stderr, "which a Lambda cannot reach. Pass --server");
    let made = run(&kubeconfig, 0);
    assert_contains(&made.stderr, "The token lasts 365d");
    assert!(!made.stdout.contains(&plane.admin.token));
    let secret = MOTO.create_secret("SecretString", &made.stdout);

    assert_contains(&run(&format!("doctor --kubeconfig-secret {secret}"), 1).stdout, "Can identify 0 of 2 Nodes");
    assert_contains(&run("plan", 0).stdout, "Add --adopt --vpc VPC_ID to manage 2 Nodes");
    let steps = ["doctor --adopt", "plan --adopt", "adopt"]
        .map(|command| run(&format!("{command} --vpc {vpc} --kubeconfig-secret {secret}"), 0).stdout);
    let filters = vec![
        (r"i-[0-9a-f]{17}", "i-[instance id    ]"),
        (concat!("ec2-node-reaper ", env!("CARGO_PKG_VERSION")), "ec2-node-reaper [version]"),
        (r"vpc-[0-9a-f]+", "[vpc]"),
        (r"localhost:\d+", "localhost:[port]"),
        (r"reaper/[0-9a-f]+", "[name]"),
    ];
    insta::with_settings!({filters => filters}, { insta::assert_snapshot!(steps.join("\n")) });

    MOTO.terminate(&instances[1]);
    plane.admin.set_ready("agent", "Unknown", ago(125));
    plane.admin.renew_lease("agent", ago(175));
    let forgetful = run("plan", 0).stdout;
    assert_contains(&forgetful, "Adoption is off here, which hides the instance of 2 Nodes");
    assert!(!forgetful.contains("prune"));
    variables.extend([
        ("REAPER_KUBECONFIG_SECRET".into(), secret),
        ("REAPER_ADOPT".into(), "true".into()),
        ("REAPER_VPC".into(), vpc),
    ]);
    let mut function = Function::start(BINARY.as_ref(), &variables);
    assert_eq!(function.invoke(json!({"action": "doctor"})).ok()["ok"], true);
    function.invoke(terminated_event(&instances[1])).ok();

    assert_eq!(plane.admin.node_names(), ["server"]);
}
