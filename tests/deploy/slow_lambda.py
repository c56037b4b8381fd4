"""Lambda's delays, which moto lacks: a role takes time to spread, and a change to finish."""

import json
import re

NEW_ROLE = "The role defined for the function cannot be assumed by Lambda."
NEW_RIGHTS = (
    "The provided execution role does not have permissions to call CreateNetworkInterface on EC2"
)
NEW_GRANT = "Lambda was unable to configure access: KMS key is invalid for CreateGrant."
THROTTLED = "Your request has been throttled by EC2, please make sure you have enough API rate."


def error(status, kind, message):
    headers = {"x-amzn-errortype": kind, "content-type": "application/json"}
    return status, headers, json.dumps({"__type": kind, "message": message}).encode()


class SlowLambda:
    """A hook for the proxy. A change to the function lasts until someone has asked after it."""

    def __init__(self):
        self.refusals = []
        self.logging = None
        self.changes = []
        self.busy, self.reads_left = {}, 0

    def __call__(self, request, forward):
        found = re.fullmatch(r"/[\d-]+/functions(/[\w-]+)?(/[\w/-]+?)?/?", request.path)
        if not found:
            return forward(request)
        creates, configures = not found[1], found[2] == "/configuration"
        if request.method == "GET":
            return self.with_state(*forward(request))
        if self.reads_left:
            return error(409, "ResourceConflictException", f"The function is {self.busy}")
        if (creates or configures) and self.refusals:
            return error(400, "InvalidParameterValueException", self.refusals.pop(0))
        if creates or configures:
            sent = json.loads(request.body)
            self.logging = sent.get("LoggingConfig", self.logging)
            self.changes.append(sent.keys() & {"VpcConfig", "Environment"})
        if creates or configures or found[2] == "/code":
            self.busy = {"State": "Pending"} if creates else {"LastUpdateStatus": "InProgress"}
            self.reads_left = 2
            return self.with_state(*forward(request))
        return forward(request)

    def with_state(self, status, headers, body):
        if status < 300 and self.reads_left:
            self.reads_left -= 1
            answer = json.loads(body)
            answer.get("Configuration", answer).update(self.busy)
            body = json.dumps(answer).encode()
        return status, headers, body
