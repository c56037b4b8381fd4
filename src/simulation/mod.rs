//! The real loop in a simulated world, on a virtual clock.

mod api_server;
mod directed;
mod disturbances;
mod ec2;
mod fleet;
mod histories;
mod landscape;
mod machine;
mod network;
mod on_call;
mod operator;
mod oracle;
mod record;
mod runner;
mod timing;
mod topology;
mod workload;
mod world;
