//! The built binary against a real API server and moto, as the ServiceAccount of infra/.

mod adoption;
mod books;
mod claims;
mod cli;
mod consent;
mod credentials;
mod doctor;
mod ec2_faults;
mod endings;
mod etcd;
mod kubeconfigs;
mod kubernetes_faults;
mod layout;
mod load;
mod machine;
mod metrics;
mod new_user;
mod operating;
mod policy;
mod prune;
mod races;
mod reaping;
mod regions;
mod seams;
mod secrecy;
mod stress;
#[path = "../support/mod.rs"]
mod support;
mod template;
mod witness;
mod workloads;
mod world;
