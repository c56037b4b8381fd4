//! What must hold, judged on the world's truth. Nothing here comes from the product's rules.

mod books;
mod claims;
mod progress;
mod run;
mod sight;
mod writes;

pub use books::{judge_pages, judge_report};
pub use progress::{is_provably_its_own, judge_end, judge_pace};
pub use run::{Author, Command, Entry, Run, Seen, Terms};
pub use sight::{THE_EXCUSE, in_sight};
pub use writes::judge_write;
