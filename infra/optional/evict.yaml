# The rights that REAPER_EVICT=true needs, and a policy that confines them to scheduled pods with a claim.
# A thief could still read every pod's spec, and delete such a pod on a live Node: see docs/lost-zone.md.
# The policy needs Kubernetes 1.30 or later. Without it, these rights reach every pod.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: ec2-node-reaper-evict
spec:
  failurePolicy: Fail
  # The defaults are spelled out, or a server-side apply after a plain one would conflict.
  matchConstraints:
    matchPolicy: Equivalent
    namespaceSelector: {}
    objectSelector: {}
    resourceRules:
      - apiGroups: [""]
        apiVersions: [v1]
        operations: [DELETE]
        resources: [pods]
        scope: "*"
  matchConditions:
    - name: only-the-reaper
      expression: >-
        request.userInfo.username == 'system:serviceaccount:kube-system:ec2-node-reaper'
        || 'ec2-node-reaper' in request.userInfo.?groups.orValue([])
  validations:
    - message: the reaper may delete only a scheduled pod that has a claim
      reason: Forbidden
      expression: >-
        oldObject.spec.?nodeName.orValue('') != ''
        && oldObject.spec.?volumes.orValue([]).exists(volume, has(volume.persistentVolumeClaim))
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: ec2-node-reaper-evict
spec:
  policyName: ec2-node-reaper-evict
  validationActions: [Deny]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: ec2-node-reaper-evict
rules:
  - apiGroups: [""]
    resources: [pods]
    verbs: [list, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: ec2-node-reaper-evict
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: ec2-node-reaper-evict}
subjects:
  - {kind: ServiceAccount, name: ec2-node-reaper, namespace: kube-system}
  - {kind: Group, name: ec2-node-reaper, apiGroup: rbac.authorization.k8s.io}
