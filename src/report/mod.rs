//! All that we say about a run: the report, explanations, who needs a person, Events and the notification.

mod attention;
mod case;
mod explain;
mod fields;
mod follow_up;
mod notice;
mod notification;

#[cfg(test)]
pub use attention::{Stranding, is_overdue, stranding};
pub use case::{Case, Outcome};
#[cfg(test)]
pub use explain::explain;
pub use explain::outlook;
pub use fields::{NodeReport, Report, consequences};
#[cfg(test)]
pub use follow_up::FollowUp;
pub use follow_up::{follow_ups, left_by};
pub use notice::{Notice, log};
pub use notification::Notification;
