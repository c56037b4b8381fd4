//! The flags that aim a command at one cluster. Every command that we print gets them here.

use crate::text::quoted;

/// These run on a server, or with an admin's own context, where our flags would mislead.
const UNAIMED: [&str; 4] =
    ["ec2-node-reaper setup", "ec2-node-reaper etcd-prune", "ec2-node-reaper kubeconfig", "ec2-node-reaper invoke"];
const FOR_KUBECTL: [&str; 2] = ["--kubeconfig", "--context"];

/// Each flag with its value. That of a switch is `true`.
#[derive(Clone, Debug, Default)]
pub struct Aim(pub Vec<(String, String)>);

impl Aim {
    /// The function's own advice.
    pub fn at_function(name: &str, region: Option<&str>) -> Self {
        let flags = [("--function", Some(name)), ("--region", region)].into_iter();
        Self(flags.filter_map(|(flag, value)| Some((flag.into(), value?.into()))).collect())
    }

    /// Adds the flags that the command lacks and its program knows.
    pub fn command(&self, command: &str) -> String {
        let aim = |part: &str| {
            let words: Vec<_> = part.split([' ', '=']).collect();
            let takes = |flag: &str| match words[..] {
                ["ec2-node-reaper", _, ..] => !UNAIMED.iter().any(|start| part.starts_with(start)),
                ["kubectl", _, ..] => FOR_KUBECTL.contains(&flag),
                ["aws", _, ..] => flag == "--profile",
                _ => false,
            };
            let lacking = self.0.iter().filter(|(flag, _)| takes(flag) && !words.contains(&flag.as_str()));
            lacking.fold(part.to_owned(), |all, (flag, value)| format!("{all} {}", spelled(flag, value)))
        };
        command.split(" && ").map(aim).collect::<Vec<_>>().join(" && ")
    }

    /// The same for each command in a message. Those stand between backquotes.
    pub fn text(&self, text: &str) -> String {
        let aim_line = |line: &str| {
            let parts = line.split('`').enumerate();
            parts
                .map(|(n, part)| if n % 2 == 1 { self.command(part) } else { part.into() })
                .collect::<Vec<_>>()
                .join("`")
        };
        text.split_inclusive('\n').map(aim_line).collect()
    }
}

fn spelled(flag: &str, value: &str) -> String {
    let is_a_switch = ["--adopt", "--evict", "--local-volumes", "--function-kubeconfig"].contains(&flag);
    match value {
        "true" if is_a_switch => flag.into(),
        _ if is_a_switch || value.starts_with('-') => format!("{flag}={}", quoted(value)),
        _ => format!("{flag} {}", quoted(value)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_program_gets_its_own_flags_once() {
        let flags = [
            ("--context", "it's prod"),
            ("--profile", "p"),
            ("--adopt", "true"),
            ("--evict", "false"),
            ("--vpc", "vpc-1"),
        ];
        let aim = Aim(flags.map(|(flag, value)| (flag.into(), value.into())).into());
        for (command, aimed) in [
            (
                "ec2-node-reaper prune --vpc vpc-2",
                r#"ec2-node-reaper prune --vpc vpc-2 --context "it's prod" --profile p --adopt --evict=false"#,
            ),
            ("kubectl a && kubectl b", r#"kubectl a --context "it's prod" && kubectl b --context "it's prod""#),
            ("aws ec2 describe-instances", "aws ec2 describe-instances --profile p"),
            ("ec2-node-reaper etcd-prune", "ec2-node-reaper etcd-prune"),
            ("sweep", "sweep"),
        ] {
            let text = aim.text(&format!("Run `{command}`, not {command}."));
            assert_eq!(text, format!("Run `{aimed}`, not {command}."));
            assert_eq!(aim.text(&text), text);
        }
    }
}
