//! `next`, with each of its questions answered on the spot.

mod adoption;
mod attention;
mod claims;
mod consent;
mod endings;
mod etcd;
mod eviction;
mod freshness;
mod hold;
mod knowledge;
mod location;
mod machine;
mod prune;
mod regions;
mod rows;
mod scene;
mod unjoined;
mod witness;
mod words;
