# Makes the API server enforce the reaper's limits, even if its credential is stolen.
# Needs Kubernetes 1.30 or later. The reaper works the same without it.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: ec2-node-reaper
spec:
  failurePolicy: Fail
  # A server-side apply after a plain one conflicts unless the defaults are spelled out,
  # and unless each line of an expression has the same indent, which kustomize would change.
  matchConstraints:
    matchPolicy: Equivalent
    namespaceSelector: {}
    objectSelector: {}
    resourceRules:
      - apiGroups: [""]
        apiVersions: [v1]
        operations: [UPDATE, DELETE]
        resources: [nodes]
        scope: "*"
  matchConditions:
    - name: only-the-reaper
      expression: >-
        request.userInfo.username == 'system:serviceaccount:kube-system:ec2-node-reaper'
        || 'ec2-node-reaper' in request.userInfo.?groups.orValue([])
  variables:
    - name: ready
      expression: >-
        oldObject.?status.?conditions.orValue([]).exists(c, c.type == 'Ready' && c.status == 'True')
    - name: after
      expression: "dyn(request.operation == 'DELETE' ? oldObject : object)"
    - name: before
      expression: dyn(oldObject)
    - name: ourTaintsBefore
      expression: >-
        variables.before.spec.?taints.orValue([]).filter(t,
        t.key == 'node.kubernetes.io/out-of-service' && t.?value.orValue('') == 'ec2-node-reaper')
    - name: ourTaintsAfter
      expression: >-
        variables.after.spec.?taints.orValue([]).filter(t,
        t.key == 'node.kubernetes.io/out-of-service' && t.?value.orValue('') == 'ec2-node-reaper')
    - name: ourAnnotations
      expression: "['ec2-node-reaper/mismatch', 'ec2-node-reaper/instance', 'ec2-node-reaper/system-uuid']"
  validations:
    - message: the reaper may not delete a Ready Node
      reason: Forbidden
      expression: request.operation != 'DELETE' || !variables.ready
    - message: the reaper may not taint a Ready Node
      reason: Forbidden
      expression: >-
        variables.ourTaintsAfter.all(t, t in variables.ourTaintsBefore || !variables.ready)
    - message: the reaper may change no taint but its own
      reason: Forbidden
      expression: >-
        variables.after.spec.?taints.orValue([]).filter(t, !(t in variables.ourTaintsAfter))
        == variables.before.spec.?taints.orValue([]).filter(t, !(t in variables.ourTaintsBefore))
        && variables.ourTaintsAfter.all(t, t in variables.ourTaintsBefore || t.effect == 'NoExecute')
    - message: the reaper may change no annotation but its own
      reason: Forbidden
      expression: >-
        [variables.before, variables.after].all(node,
        node.metadata.?annotations.orValue({}).all(key, key in variables.ourAnnotations
        || variables.before.metadata.?annotations[?key] == variables.after.metadata.?annotations[?key]))
    # These two go through the fields that are there, so they also cover fields of later releases.
    - message: the reaper may change nothing in the spec but its taint
      reason: Forbidden
      expression: >-
        [variables.before, variables.after].all(node, node.spec.all(field, field == 'taints'
        || variables.before.spec[?field] == variables.after.spec[?field]))
    - message: the reaper may change no label, finalizer or owner
      reason: Forbidden
      expression: >-
        [variables.before, variables.after].all(node, node.metadata.all(field,
        field in ['annotations', 'managedFields', 'resourceVersion', 'generation']
        || variables.before.metadata[?field] == variables.after.metadata[?field]))
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: ec2-node-reaper
spec:
  policyName: ec2-node-reaper
  validationActions: [Deny]
