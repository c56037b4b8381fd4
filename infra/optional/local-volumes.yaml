# The rights that REAPER_LOCAL_VOLUMES=true needs, and a policy that confines them to disposable claims.
# The policy needs Kubernetes 1.30 or later. Without it, these rights reach every claim.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: ec2-node-reaper-local-volumes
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
        resources: [persistentvolumeclaims]
        scope: "*"
  matchConditions:
    - name: only-the-reaper
      expression: >-
        request.userInfo.username == 'system:serviceaccount:kube-system:ec2-node-reaper'
        || 'ec2-node-reaper' in request.userInfo.?groups.orValue([])
  validations:
    - message: the reaper may delete only a claim that is labelled ec2-node-reaper/disposable=true
      reason: Forbidden
      expression: oldObject.metadata.?labels[?'ec2-node-reaper/disposable'].orValue('') == 'true'
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: ec2-node-reaper-local-volumes
spec:
  policyName: ec2-node-reaper-local-volumes
  validationActions: [Deny]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: ec2-node-reaper-local-volumes
rules:
  - apiGroups: [""]
    resources: [persistentvolumes]
    verbs: [list]
  - apiGroups: [""]
    resources: [persistentvolumeclaims]
    verbs: [get, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: ec2-node-reaper-local-volumes
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: ec2-node-reaper-local-volumes}
subjects:
  - {kind: ServiceAccount, name: ec2-node-reaper, namespace: kube-system}
  - {kind: Group, name: ec2-node-reaper, apiGroup: rbac.authorization.k8s.io}
