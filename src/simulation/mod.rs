//! The real loop in a simulated world, on a virtual clock.

mod api_server;
mod disturbances;
mod ec2;
mod fleet;
mod histories;
mod landscape;
mod machine;
mod network;
mod operator;
mod oracle;
mod timing;
mod workload;
mod world;
