# The reaper's identity and every right it has. It has none over pods, claims or Secrets.
# The group is for identities that are not ServiceAccounts: an EKS access entry, or a
# client certificate with O=ec2-node-reaper.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: ec2-node-reaper
  namespace: kube-system
automountServiceAccountToken: false
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: ec2-node-reaper
rules:
  - apiGroups: [""]
    resources: [nodes]
    verbs: [list, get, patch, delete]
  # To name the claims that are pinned to a Node that it deletes.
  - apiGroups: [""]
    resources: [persistentvolumes]
    verbs: [list]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: ec2-node-reaper
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: ec2-node-reaper}
subjects:
  - {kind: ServiceAccount, name: ec2-node-reaper, namespace: kube-system}
  - {kind: Group, name: ec2-node-reaper, apiGroup: rbac.authorization.k8s.io}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: ec2-node-reaper
  namespace: kube-node-lease
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: ec2-node-reaper
  namespace: kube-node-lease
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: ec2-node-reaper}
subjects:
  - {kind: ServiceAccount, name: ec2-node-reaper, namespace: kube-system}
  - {kind: Group, name: ec2-node-reaper, apiGroup: rbac.authorization.k8s.io}
---
# Events about Nodes live in the default namespace. The reaper reads its own to know what it has paged for.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: ec2-node-reaper
  namespace: default
rules:
  - apiGroups: [""]
    resources: [events]
    verbs: [create, get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: ec2-node-reaper
  namespace: default
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: ec2-node-reaper}
subjects:
  - {kind: ServiceAccount, name: ec2-node-reaper, namespace: kube-system}
  - {kind: Group, name: ec2-node-reaper, apiGroup: rbac.authorization.k8s.io}
