//! The commands that we tell a person to run. Each is shown with the flags that point it at the same cluster.

use std::fmt;
use std::sync::OnceLock;

use crate::text::quoted;

const FOR_KUBECTL: [&str; 2] = ["--kubeconfig", "--context"];
const SWITCHES: [&str; 4] = ["--adopt", "--evict", "--local-volumes", "--function-kubeconfig"];

/// A process works on one cluster for its whole life.
static CLUSTER_FLAGS: OnceLock<ClusterFlags> = OnceLock::new();

/// Each flag with its value. That of a switch is `true`.
#[derive(Clone, Debug, Default)]
pub struct ClusterFlags(pub Vec<(String, String)>);

impl ClusterFlags {
    pub fn of_function(name: &str, region: Option<&str>) -> Self {
        let flags = [("--function", Some(name)), ("--region", region)].into_iter();
        Self(flags.filter_map(|(flag, value)| Some((flag.into(), value?.into()))).collect())
    }

    pub fn add_to_every_command(self) {
        CLUSTER_FLAGS.get_or_init(|| self);
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Program {
    Reaper,
    Kubectl,
    Aws,
    /// It runs on a server, or knows none of our flags.
    Other,
}

/// One or more programs, each with words that are safe to paste into a shell.
#[derive(Clone, Debug, PartialEq)]
pub struct ShellCommand(Vec<(Program, Vec<String>)>);

pub fn reaper(words: &'static str) -> ShellCommand {
    ShellCommand::of(Program::Reaper, "ec2-node-reaper").words(words)
}

pub fn kubectl(words: &'static str) -> ShellCommand {
    ShellCommand::of(Program::Kubectl, "kubectl").words(words)
}

pub fn aws(words: &'static str) -> ShellCommand {
    ShellCommand::of(Program::Aws, "aws").words(words)
}

/// A command that gets none of our flags.
pub fn verbatim(words: &'static str) -> ShellCommand {
    ShellCommand::of(Program::Other, words)
}

impl ShellCommand {
    fn of(program: Program, words: &'static str) -> Self {
        Self(vec![(program, Vec::new())]).words(words)
    }

    fn push(mut self, words: impl IntoIterator<Item = String>) -> Self {
        if let Some((_, earlier)) = self.0.last_mut() {
            earlier.extend(words);
        }
        self
    }

    /// Only text from our own source goes in unquoted.
    pub fn words(self, words: &'static str) -> Self {
        self.push(words.split_whitespace().map(String::from))
    }

    pub fn value(self, value: impl fmt::Display) -> Self {
        self.joined("", value)
    }

    /// One word, such as `spec.nodeName=` and a name.
    pub fn joined(self, prefix: &'static str, value: impl fmt::Display) -> Self {
        self.push([format!("{prefix}{}", quoted(&value.to_string()))])
    }

    pub fn then(mut self, next: Self) -> Self {
        self.0.extend(next.0);
        self
    }

    /// Each program gets the flags that it knows and lacks.
    fn render(&self, ClusterFlags(flags): &ClusterFlags) -> String {
        let render = |(program, words): &(Program, Vec<String>)| {
            let knows = |flag: &str| match program {
                Program::Reaper => true,
                Program::Kubectl => FOR_KUBECTL.contains(&flag),
                Program::Aws => flag == "--profile",
                Program::Other => false,
            };
            let lacking = flags.iter().filter(|(flag, _)| knows(flag) && !words.contains(flag));
            Vec::from_iter(words.iter().cloned().chain(lacking.map(|(flag, value)| spelled(flag, value)))).join(" ")
        };
        Vec::from_iter(self.0.iter().map(render)).join(" && ")
    }
}

impl fmt::Display for ShellCommand {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.render(CLUSTER_FLAGS.get().unwrap_or(&ClusterFlags::default())))
    }
}

impl serde::Serialize for ShellCommand {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

fn spelled(flag: &str, value: &str) -> String {
    let is_a_switch = SWITCHES.contains(&flag);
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
    fn each_program_gets_its_own_flags_once_and_a_value_stays_one_word() {
        let flags = [
            ("--context", "it's prod"),
            ("--profile", "p"),
            ("--adopt", "true"),
            ("--evict", "false"),
            ("--vpc", "vpc-1"),
        ];
        let flags = ClusterFlags(flags.map(|(flag, value)| (flag.into(), value.into())).into());
        for (command, shown) in [
            (
                reaper("prune --vpc").value("vpc-2"),
                r#"ec2-node-reaper prune --vpc vpc-2 --context "it's prod" --profile p --adopt --evict=false"#,
            ),
            (kubectl("a").then(kubectl("b")), r#"kubectl a --context "it's prod" && kubectl b --context "it's prod""#),
            (aws("ec2 describe-instances"), "aws ec2 describe-instances --profile p"),
            (verbatim("echo").value("a && kubectl `b`").joined("c=", "d e"), "echo 'a && kubectl `b`' c='d e'"),
        ] {
            assert_eq!(command.render(&flags), shown);
        }
    }
}
