//! Each command's help shows the shared flags that matter to it. It still accepts the others.

use clap::{CommandFactory, FromArgMatches};

use super::args::Cli;

const CLUSTER: &str = "kubeconfig context";
const ACCOUNT: &str = "region profile";
const VERDICT: &str = "function grace selector release stopped adopt vpc verbose";
const SWEEP: &str = "stranded_after forgotten_limit evict local_volumes cluster_tag";

fn shown_for(command: &str) -> &'static [&'static str] {
    match command {
        "setup" => &[
            CLUSTER,
            ACCOUNT,
            SWEEP,
            "api_server api_tls_name find_servers grace selector release stopped adopt vpc notify_topic dry_run",
        ],
        "drill" => &[CLUSTER, ACCOUNT, "function dry_run"],
        "pause" | "resume" => &[ACCOUNT, "function dry_run"],
        "plan" => &[CLUSTER, ACCOUNT, VERDICT, SWEEP],
        "explain" => &[CLUSTER, ACCOUNT, VERDICT],
        "sweep" | "invoke" => &[CLUSTER, ACCOUNT, VERDICT, SWEEP, "max_wait dry_run notify_topic"],
        "release" => &[CLUSTER, ACCOUNT, "function release evict adopt vpc dry_run verbose"],
        "doctor" => {
            &[CLUSTER, ACCOUNT, "function function_kubeconfig kubeconfig_secret kubeconfig_parameter adopt vpc verbose"]
        }
        "adopt" => &[CLUSTER, ACCOUNT, "function selector vpc dry_run"],
        "prune" => &[CLUSTER, ACCOUNT, "function grace selector vpc dry_run"],
        "etcd-prune" => &[CLUSTER, ACCOUNT, "dry_run verbose"],
        "kubeconfig" => &[CLUSTER, "dry_run"],
        "cleanup" => &[CLUSTER, "selector dry_run"],
        _ => &[],
    }
}

pub fn parse() -> Result<Cli, clap::Error> {
    let cli = Cli::command();
    let shared = Vec::from_iter(cli.get_arguments().filter(|flag| flag.is_global_set()).cloned());
    // A command's own copy of a shared flag takes the place of the inherited one.
    let hide_the_rest = |command: clap::Command| {
        let shown = Vec::from_iter(shown_for(command.get_name()).iter().flat_map(|ids| ids.split(' ')));
        command
            .args(shared.iter().filter(|flag| !shown.contains(&flag.get_id().as_str())).map(|it| it.clone().hide(true)))
    };
    Cli::from_arg_matches(&cli.mut_subcommands(hide_the_rest).try_get_matches()?)
}
