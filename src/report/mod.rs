//! All that we say about a run: the report, explanations, who needs a person, Events and messages.

mod attention;
mod case;
mod detail;
mod explain;
mod fields;
mod follow_up;
mod notice;
mod notification;
mod page;
mod silent_group;
mod way_out;

pub use attention::{is_overdue, may_hold_a_workload, outage};
pub use case::{Case, Outcome};
pub use detail::consequences;
#[cfg(test)]
pub use explain::explain;
pub use explain::outlook;
pub use fields::{NodeReport, Report, open_follow_ups};
pub use follow_up::{follow_ups, left_by};
pub use notice::{Notice, log};
pub use notification::{Notification, Sender};
pub use page::{page_for_leftovers, pages_for_stranded};
pub use silent_group::SilentGroup;
pub use way_out::{WayOut, way_out};
