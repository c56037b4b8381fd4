//! StopInstances. Only an operator's order leads here; the function's role may not call it.

use super::client::{AwsError, Operation};
use super::service::Service;
use super::{Aws, sigv4};
use crate::failure::{Failure, Kind};
use crate::model::Instance;
use crate::net::Deadline;
use crate::reaper::Written;
use crate::shell;

/// A hung system cannot shut down, so it is not asked to.
pub async fn force_stop(aws: &Aws, instance: &Instance, send_by: Deadline, deadline: Deadline) -> Written {
    if send_by.has_passed() {
        let cause = format!("The facts behind the stop of {} went stale before it could be sent", instance.id);
        return Written::Postponed(Failure::new(Kind::Ec2Unavailable, cause, "Run the command again"));
    }
    let body = sigv4::encode_sorted([
        ("Action", "StopInstances"),
        ("Version", "2016-11-15"),
        ("InstanceId.1", instance.id.as_str()),
        ("Force", "true"),
        ("SkipOsShutdown", "true"),
    ]);
    let accepted = |body: &[u8]| {
        let is_its_answer = String::from_utf8_lossy(body).contains("<StopInstancesResponse");
        is_its_answer.then_some(()).ok_or(AwsError::BadReply("not a StopInstances response"))
    };
    let call = Operation::form(Service::Ec2, &instance.region, body);
    match aws.call_once(&call, accepted, deadline).await {
        Ok(()) => Written::AppliedElsewhere,
        Err(error) => Written::Refused(failure(instance, &error)),
    }
}

fn failure(instance: &Instance, error: &AwsError) -> Failure {
    let Instance { id, region, .. } = instance;
    let (kind, fix) = match error.code() {
        "UnsupportedOperation" => (
            Kind::Refused,
            format!(
                "A one-time or fleet Spot instance, or one with an instance-store root, cannot be stopped: run `{}`",
                instance.force_termination()
            ),
        ),
        "OperationNotPermitted" => (
            Kind::Refused,
            format!(
                "It has stop protection: run `{}`, and this command again",
                shell::aws("ec2 modify-instance-attribute --region")
                    .value(region)
                    .words("--instance-id")
                    .value(id)
                    .words("--no-disable-api-stop")
            ),
        ),
        "IncorrectInstanceState" => (Kind::Refused, "Its state has just changed; run this command again".into()),
        _ if error.is_denial() => {
            (Kind::Ec2Denied, error.denial_fix("Use credentials that allow ec2:StopInstances on it").into())
        }
        _ => (Kind::Ec2Unavailable, "It may be stopping all the same; run this command again".into()),
    };
    Failure::new(kind, format!("EC2 in {region}, asked to stop {id}, {error}"), fix)
}
