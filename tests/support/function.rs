//! The built binary as a Lambda function, behind our own Runtime API.

use std::collections::BTreeMap;
use std::path::Path;
use std::process::Command;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::{Duration, Instant};

use jiff::Timestamp;
use serde_json::{Value, json};

use super::{Daemon, Reply, Request, Scratch, Server};

pub type Variables = BTreeMap<String, String>;

/// Dummy keys, and a loopback endpoint for every service.
pub fn aws_variables(endpoint: &str) -> Variables {
    [
        ("AWS_ACCESS_KEY_ID", "AKIADUMMYDUMMYDUMMY"),
        ("AWS_SECRET_ACCESS_KEY", "dummy-secret-access-key"),
        ("AWS_SESSION_TOKEN", "dummy-session-token"),
        ("AWS_REGION", "us-east-1"),
        ("AWS_ENDPOINT_URL", endpoint),
        ("AWS_EC2_METADATA_DISABLED", "true"),
    ]
    .map(|(name, value)| (name.into(), value.into()))
    .into()
}

pub fn terminated_event(instance: &str) -> Value {
    let mut event: Value = serde_json::from_str(include_str!("../../events/terminated.json")).unwrap();
    event["detail"]["instance-id"] = instance.into();
    event
}

pub struct Function {
    pub timeout: Duration,
    payloads: Sender<Reply>,
    results: Receiver<Request>,
    first_poll: Arc<OnceLock<Duration>>,
    daemon: Daemon,
    log_read: usize,
    _server: Server,
    _scratch: Scratch,
}

#[derive(Debug)]
pub struct Invocation {
    /// The response, or the error's `errorType` and `errorMessage`.
    pub result: Result<Value, (String, String)>,
    pub log: String,
    pub elapsed: Duration,
}

impl Function {
    pub fn start(binary: &Path, variables: &Variables) -> Self {
        let ((payloads, next_payload), (send_result, results)) = (channel(), channel());
        let (next_payload, first_poll) = (Mutex::new(next_payload), Arc::new(OnceLock::new()));
        let (scratch, spawned, polled) = (Scratch::new(), Arc::new(OnceLock::<Instant>::new()), first_poll.clone());
        let spawn_time = spawned.clone();
        let server = Server::start(move |request| {
            if request.is("GET", "/2018-06-01/runtime/invocation/next") {
                polled.get_or_init(|| spawn_time.wait().elapsed());
                return next_payload.lock().unwrap().recv().unwrap_or(Reply::Hang);
            }
            let _ = send_result.send(request.clone());
            Reply::new(202, "{}")
        });
        let mut command = Command::new(binary);
        command.env_clear().env("AWS_LAMBDA_RUNTIME_API", &server.address).envs([
            ("AWS_LAMBDA_FUNCTION_NAME", "reaper"),
            ("AWS_LAMBDA_FUNCTION_MEMORY_SIZE", "128"),
            ("AWS_LAMBDA_FUNCTION_VERSION", "$LATEST"),
        ]);
        command.envs(variables);
        spawned.get_or_init(Instant::now);
        let daemon = Daemon::start(&mut command, scratch.path("function.log"));
        Self {
            timeout: Duration::from_secs(300),
            payloads,
            results,
            first_poll,
            daemon,
            log_read: 0,
            _server: server,
            _scratch: scratch,
        }
    }

    /// Fails if the function is still running at its timeout, where Lambda would kill it.
    #[track_caller]
    pub fn invoke(&mut self, payload: impl ToString) -> Invocation {
        let (started, deadline) = (Instant::now(), Timestamp::now() + self.timeout);
        let next = Reply::new(200, payload)
            .header("lambda-runtime-aws-request-id", format!("{:x}", fastrand::u64(..)))
            .header("lambda-runtime-deadline-ms", deadline.as_millisecond());
        self.payloads.send(next).unwrap();
        let posted = loop {
            match self.results.recv_timeout(Duration::from_millis(100)) {
                Ok(posted) => break posted,
                Err(_) => self.daemon.assert_running(),
            }
            assert!(started.elapsed() < self.timeout, "the function timed out:\n{}", self.daemon.log());
        };
        let elapsed = started.elapsed();
        let body: Value = serde_json::from_str(&posted.body).unwrap();
        let text = |field: &str| body[field].as_str().unwrap().to_string();
        let result = if posted.path.ends_with("/response") {
            Ok(body.clone())
        } else {
            Err((text("errorType"), text("errorMessage")))
        };
        let log = self.daemon.log().split_off(self.log_read);
        self.log_read += log.len();
        Invocation { result, log, elapsed }
    }

    #[track_caller]
    pub fn sweep(&mut self) -> Invocation {
        self.invoke(json!({}))
    }

    pub fn time_to_first_poll(&self) -> Duration {
        *self.first_poll.wait()
    }

    pub fn pid(&self) -> u32 {
        self.daemon.pid()
    }
}

impl Invocation {
    #[track_caller]
    pub fn ok(&self) -> &Value {
        self.result.as_ref().unwrap_or_else(|error| panic!("the invocation failed: {error:?}\n{}", self.log))
    }

    /// Returns the message.
    #[track_caller]
    pub fn failed_with(&self, error_type: &str) -> &str {
        let (actual, message) = self.result.as_ref().expect_err(&format!("expected {error_type}"));
        assert_eq!(actual, error_type, "{message}");
        message
    }

    /// Every line of the log must be JSON.
    pub fn lines(&self) -> Vec<Value> {
        self.log.lines().map(|line| serde_json::from_str(line).expect(line)).collect()
    }

    /// As logged, which a failed run also does.
    #[track_caller]
    pub fn report(&self) -> Value {
        let line = self.lines().into_iter().find(|line| line["message"] == "report");
        line.unwrap_or_else(|| panic!("no report in:\n{}", self.log))["report"].take()
    }

    /// The report's Nodes, sorted, each as "NAME VERDICT REASON ACTION...".
    #[track_caller]
    pub fn verdicts(&self) -> Vec<String> {
        let describe = |node: &Value| {
            let words = [&node["name"], &node["verdict"], &node["reason"]]
                .into_iter()
                .chain(node["actions"].as_array().unwrap());
            words.map(|word| word.as_str().unwrap()).collect::<Vec<_>>().join(" ")
        };
        let mut verdicts: Vec<_> = self.report()["nodes"].as_array().unwrap().iter().map(describe).collect();
        verdicts.sort();
        verdicts
    }

    pub fn metric(&self, name: &str) -> Value {
        let mut lines = self.lines().into_iter().filter(|line| line["_aws"].is_object());
        lines.find_map(|line| line.get(name).cloned()).unwrap_or_default()
    }
}

pub fn queue_batch(bodies: impl IntoIterator<Item = String>) -> Value {
    let sample: Value = serde_json::from_str(include_str!("../../events/queue.json")).unwrap();
    let message = |body: String| {
        let mut message = sample["Records"][0].clone();
        message["body"] = body.into();
        message
    };
    json!({"Records": bodies.into_iter().map(message).collect::<Vec<_>>()})
}
